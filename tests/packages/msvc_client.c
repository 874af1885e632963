/* Built for MSVC's ABI with no C library, since the Windows SDK is not at hand. It exits with 0 if the answer is right.
 */
#include <pith/pith.h>

__declspec(dllimport) void __stdcall ExitProcess(unsigned status);
int _fltused;

static const unsigned char kStroke[] = {255, 255, 0, 255, 255, 255, 255, 0, 255, 255};
static const pith_picture kPicture = {kStroke, 5, 2, 0, PITH_PIXELS_GREY};

void start(void) {
  pith_model* model;
  pith_session* session;
  if (pith_model_open("digits.pith", NULL, &model, NULL) || pith_session_create(model, NULL, &session, NULL) ||
      pith_session_set_picture(session, 0, &kPicture, NULL, NULL, NULL) || pith_session_run(session, NULL)) {
    ExitProcess(1);
  }
  const float* log_probabilities = pith_session_output(session, 0)->data;
  ExitProcess(log_probabilities[1] > -0.5F ? 0 : 2);
}
