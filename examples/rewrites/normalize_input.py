"""A pass over the whole module: moves an image's preprocessing into the model.

The model then takes pixels from 0 to 255, and the caller no longer makes a pass over each image.
"""

import numpy as np
import tinsmith

from examples.digits import drawings

WHITE = 255


@tinsmith.module_pass
def normalize_input(module: tinsmith.Module) -> None:
    builder = tinsmith.Builder(module, before=next(module.walk()), node="normalize")
    for image in module.inputs.values():
        if len(image.shape) == 4 and image.dtype.kind == "f":
            image.replace_uses(builder.op("tin.div", image, WHITE))


def main() -> None:
    module = tinsmith.load(drawings.MODEL)
    # The built-in passes that follow fold the division into the first convolution's weights.
    module.run_passes("normalize-input,simplify-algebra,fold-constants,fold-into-weights")
    pixels = np.round(drawings.images() * WHITE)
    [probabilities] = tinsmith.Session(tinsmith.compile(module)).run(None, {"image": pixels})
    print(*probabilities.argmax(axis=1))


if __name__ == "__main__":
    main()
