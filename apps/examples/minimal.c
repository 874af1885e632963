/* Classifies a grey picture that it draws itself, a vertical stroke, with the demo's model: minimal digits.pith */
#include <pith/pith.h>
#include <stdio.h>

enum { kSide = 32 };

int main(int argc, char** argv) {
  unsigned char pixels[kSide][kSide];
  for (int y = 0; y < kSide; ++y) {
    for (int x = 0; x < kSide; ++x) pixels[y][x] = x >= 13 && x < 20 && y >= 3 && y < 29 ? 0 : 255;
  }
  const pith_picture picture = {pixels, kSide, kSide, 0, PITH_PIXELS_GREY};

  pith_model* model = NULL;
  pith_session* session = NULL;
  pith_error error;
  const int failed = pith_model_open(argc > 1 ? argv[1] : "digits.pith", NULL, &model, &error) ||
                     pith_session_create(model, NULL, &session, &error) ||
                     pith_session_set_picture(session, 0, &picture, NULL, NULL, &error) ||
                     pith_session_run(session, &error);
  if (failed) {
    fprintf(stderr, "error: %s\n", error.message);
  } else {
    const pith_tensor* output = pith_session_output(session, 0);
    const float* scores = output->data;
    size_t best = 0;
    for (size_t i = 1; i < output->count; ++i) best = scores[i] > scores[best] ? i : best;
    printf("%s\n", best < pith_model_label_count(model) ? pith_model_label(model, best) : "(no label)");
  }
  pith_session_destroy(session);
  pith_model_close(model);
  return failed;
}
