"""The third set: other kinds of work than the first set's, with seeded weights."""

from collections.abc import Sequence

from bench.layers import Network, Tensor


def _unet(n: Network, x: Tensor, widths: Sequence[int]) -> Tensor:
    def block(x: Tensor, channels: int, stride: int) -> Tensor:
        for step in (stride, 1):
            x = n.op("LeakyRelu", n.instance_norm(n.conv(x, channels, 3, step)))
        return x

    skips: list[Tensor] = []
    for channels in widths:
        skips.append(x := block(x, channels, 2 if skips else 1))
    for skip in reversed(skips[:-1]):
        x = block(n.concat(n.conv_transpose(x, skip.channels, 2, 2), skip), skip.channels, 1)
    return n.conv(x, 3, 1)


def unet_2d(n: Network) -> Tensor:
    """Segmentation in the manner of nnU-Net, with an instance norm after each convolution."""
    return _unet(n, n.input("image", 1, 1, 192, 192), (16, 32, 64, 128, 256))


def unet_3d(n: Network) -> Tensor:
    return _unet(n, n.input("volume", 1, 1, 32, 48, 48), (16, 32, 64, 128))


def diffusion(n: Network) -> Tensor:
    """A denoiser's step: residual blocks with group norms and a time embedding, and attention."""
    x, time = n.input("latent", 1, 4, 32, 32), n.silu(n.input("time", 1, 256))

    def block(x: Tensor, channels: int) -> Tensor:
        y = n.conv(n.silu(n.group_norm(x, 32)), channels, 3)
        y = n.op("Add", y, n.reshape(n.linear(time, channels), 1, channels, 1, 1))
        y = n.conv(n.silu(n.group_norm(y, 32)), channels, 3)
        return n.op("Add", y, x if x.channels == channels else n.conv(x, channels, 1))

    fine = block(n.conv(x, 128, 3), 128)
    coarse = block(n.conv(fine, 128, 3, 2), 256)
    tokens = n.transpose(n.reshape(n.group_norm(coarse, 32), 1, 256, -1), 0, 2, 1)
    attended = n.reshape(n.transpose(n.attention(tokens, 4), 0, 2, 1), *coarse.shape)
    x = block(n.concat(n.op("Add", attended, coarse), coarse), 256)
    x = block(n.concat(n.upsample(x), fine), 128)
    return n.conv(n.silu(n.group_norm(x, 32)), 4, 3)


def style_transfer(n: Network) -> Tensor:
    """Wide windows at both ends, and residual blocks with instance norms between."""

    def layer(x: Tensor, channels: int, size: int, stride: int = 1) -> Tensor:
        return n.op("Relu", n.instance_norm(n.conv(x, channels, size, stride)))

    x = layer(layer(layer(n.input("image", 1, 3, 160, 160), 32, 9), 64, 3, 2), 128, 3, 2)
    for _ in range(3):
        x = n.op("Add", x, n.instance_norm(n.conv(layer(x, 128, 3), 128, 3)))
    for channels in (64, 32):
        x = layer(n.upsample(x), channels, 3)
    return n.conv(x, 3, 9)


def speech_encoder(n: Network) -> Tensor:
    """A second of sound, in the manner of wav2vec 2.0, whose positions come from 127 taps."""
    x = n.conv(n.input("sound", 1, 1, 16000), 512, 10, 5, padded=False)
    x = n.gelu(n.group_norm(x, 512))
    for size in (3, 3, 3, 3, 2, 2):
        x = n.gelu(n.conv(x, 512, size, 2, padded=False))
    x = n.linear(n.layer_norm(n.transpose(x, 0, 2, 1)), 768)
    positions = n.gelu(n.conv(n.transpose(x, 0, 2, 1), 768, 127, groups=16))
    x = n.layer_norm(n.op("Add", x, n.transpose(positions, 0, 2, 1)))
    for _ in range(2):
        x = n.layer_norm(n.op("Add", x, n.attention(x, 12)))
        x = n.layer_norm(n.op("Add", x, n.linear(n.gelu(n.linear(x, 3072)), 768)))
    return x


def vocoder(n: Network) -> Tensor:
    """In the manner of HiFi-GAN: transposed and dilated 1-D convolutions."""
    x = n.conv(n.input("mel", 1, 80, 64), 128, 7)
    for stride in (8, 8, 4):
        x = n.conv_transpose(n.op("LeakyRelu", x), x.channels // 2, 2 * stride, stride)
        for size, dilation in ((3, 1), (7, 3), (11, 5)):
            y = n.conv(n.op("LeakyRelu", x), x.channels, size, dilation=dilation)
            x = n.op("Add", x, n.conv(n.op("LeakyRelu", y), x.channels, size))
    return n.op("Tanh", n.conv(n.op("LeakyRelu", x), 1, 7))


def _grouped_classifier(
    n: Network, stages: Sequence[tuple[int, int, int, int]], *, excites: bool
) -> Tensor:
    """A stage is its blocks, their inner and outer channels, and their groups."""
    x = n.op("Relu", n.conv(n.input("image", 1, 3, 224, 224), 32, 3, 2))
    for blocks, inner, outer, groups in stages:
        for stride in (2, *[1] * (blocks - 1)):
            y = n.op("Relu", n.conv(x, inner, 1))
            y = n.op("Relu", n.conv(y, inner, 3, stride, groups=groups))
            if excites:
                squeezed = n.op("Relu", n.conv(n.global_pool(y), x.channels // 4, 1))
                y = n.op("Mul", y, n.op("Sigmoid", n.conv(squeezed, inner, 1)))
            shortcut = x if stride == 1 else n.conv(x, outer, 1, stride)
            x = n.op("Relu", n.op("Add", n.conv(y, outer, 1), shortcut))
    return n.linear(n.reshape(n.global_pool(x), 1, -1), 1000)


def resnext(n: Network) -> Tensor:
    """32 groups, of 4 to 32 channels."""
    stages = [(2, width, 2 * width, 32) for width in (128, 256, 512, 1024)]
    return _grouped_classifier(n, stages, excites=False)


def regnet(n: Network) -> Tensor:
    """Groups of 8 channels, with squeeze-and-excite."""
    stages = [(blocks, c, c, c // 8) for blocks, c in ((1, 48), (3, 104), (6, 208), (6, 440))]
    return _grouped_classifier(n, stages, excites=True)


def lstm_tagger(n: Network) -> Tensor:
    x = n.input("features", 200, 1, 80)
    for _ in range(2):
        x = n.recurrent("LSTM", x, 256, directions=2)
    return n.op("LogSoftmax", n.linear(x, 64), axis=-1)


def gru_denoiser(n: Network) -> Tensor:
    spectrum = n.input("spectrum", 100, 4, 257)
    x = n.op("Relu", n.linear(spectrum, 192))
    for _ in range(2):
        x = n.recurrent("GRU", x, 192, directions=1)
    return n.op("Mul", spectrum, n.op("Sigmoid", n.linear(x, 257)))
