/* Classifies a picture: classify MODEL.tin PICTURE.pgm
 *
 * The picture is a binary PGM or PPM of any size. The model takes [1, channels, height, width],
 * with white as 1. */
#include <stdio.h>
#include <stdlib.h>
#include <tinsmith/runtime.h>

/* NOLINTBEGIN(bugprone-unchecked-string-to-number-conversion): five digits cannot overflow. */
static uint8_t *read_picture(const char *path, tin_pixels *pixels) {
  FILE *file = fopen(path, "rb");
  char kind = 0;
  uint8_t *data = NULL;
  if (file && fscanf(file, "P%c %5zu %5zu 255%*c", &kind, &pixels->width, &pixels->height) == 3 &&
      (kind == '5' || kind == '6')) {
    size_t bytes = pixels->width * pixels->height * (kind == '5' ? 1 : 3);
    pixels->format = kind == '5' ? TIN_PIXELS_GRAY : TIN_PIXELS_RGB;
    data = malloc(bytes);
    pixels->data = data && fread(data, 1, bytes, file) == bytes ? data : NULL;
  }
  if (file)
    fclose(file);
  return data;
}
/* NOLINTEND(bugprone-unchecked-string-to-number-conversion) */

static tin_status classify(tin_session *session, const tin_pixels *pixels) {
  const tin_tensor_info *input = tin_entry_input(tin_session_entry(session), 0);
  int64_t shape[4] = {1};
  for (size_t axis = 1; axis < 4; ++axis)
    shape[axis] = tin_tensor_info_extent(input, axis);
  tin_pixel_conversion conversion = {.format = shape[1] == 1 ? TIN_PIXELS_GRAY : TIN_PIXELS_RGB,
                                     .scale = {1 / 255.0F, 1 / 255.0F, 1 / 255.0F}};

  tin_tensor *image = NULL;
  tin_status status = tin_tensor_create(NULL, TIN_TYPE_FLOAT32, 4, shape, &image);
  status = status ? status : tin_tensor_set_pixels(image, pixels, &conversion);
  status = status ? status : tin_session_set_input_tensor(session, 0, image);
  status = status ? status : tin_session_run(session);
  tin_tensor_destroy(image);
  if (status)
    return status;

  const tin_tensor *output = tin_session_output(session, 0);
  const float *scores = tin_tensor_data(output);
  size_t best = 0;
  for (size_t i = 1; i < tin_tensor_bytes(output) / sizeof(float); ++i)
    best = scores[i] > scores[best] ? i : best;
  printf("%zu\n", best);
  return TIN_OK;
}

int main(int argc, char **argv) {
  if (argc != 3) {
    fputs("usage: classify MODEL.tin PICTURE.pgm\n", stderr);
    return 2;
  }
  tin_pixels pixels = {0};
  uint8_t *data = read_picture(argv[2], &pixels);
  tin_model *model = NULL;
  tin_session *session = NULL;
  bool failed = !pixels.data || tin_model_load(argv[1], NULL, &model) ||
                tin_session_create(model, NULL, &session) || classify(session, &pixels);
  if (failed)
    fprintf(stderr, "error: %s\n",
            pixels.data ? tin_last_error() : "the picture is no binary PGM or PPM of 8 bits");
  tin_session_destroy(session);
  tin_model_destroy(model);
  free(data);
  return failed;
}
