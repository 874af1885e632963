#include "classifier.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <numeric>

// After the standard headers, which it needs.
#include <gdiplus.h>

namespace {

constexpr size_t kGuesses = 5;

std::wstring widen(const std::string& utf8) {
  std::wstring wide(utf8.size(), L'\0');
  wide.resize(MultiByteToWideChar(CP_UTF8, 0, utf8.data(), static_cast<int>(utf8.size()), wide.data(),
                                  static_cast<int>(wide.size())));
  return wide;
}

void turn_upright(Gdiplus::Bitmap& bitmap) {
  using namespace Gdiplus;
  constexpr RotateFlipType kTurns[] = {RotateNoneFlipNone, RotateNoneFlipX,  Rotate180FlipNone, Rotate180FlipX,
                                       Rotate90FlipX,      Rotate90FlipNone, Rotate270FlipX,    Rotate270FlipNone};
  PropertyItem room[4] = {};  // The item, then its value.
  const UINT size = bitmap.GetPropertyItemSize(PropertyTagOrientation);
  if (size > sizeof(room) || bitmap.GetPropertyItem(PropertyTagOrientation, size, room) != Ok || room[0].length < 2)
    return;
  const size_t turn = *static_cast<const WORD*>(room[0].value) - size_t{1};
  if (turn < std::size(kTurns)) bitmap.RotateFlip(kTurns[turn]);
}

void read_pixels(const std::wstring& path, Result& result) {
  Gdiplus::Bitmap bitmap(path.c_str());
  turn_upright(bitmap);
  const Gdiplus::Rect all(0, 0, static_cast<int>(bitmap.GetWidth()), static_cast<int>(bitmap.GetHeight()));
  std::vector<unsigned char> bgra(size_t{4} * all.Width * all.Height);
  Gdiplus::BitmapData data = {bitmap.GetWidth(),    bitmap.GetHeight(), 4 * all.Width,
                              PixelFormat32bppARGB, bgra.data(),        0};
  if (bgra.empty() || bitmap.LockBits(&all, Gdiplus::ImageLockModeRead | Gdiplus::ImageLockModeUserInputBuf,
                                      data.PixelFormat, &data) != Gdiplus::Ok) {
    throw std::runtime_error("This file cannot be read as a picture.");
  }
  bitmap.UnlockBits(&data);
  result = {L"", all.Width, all.Height, std::move(bgra), {}, 0};
}

}  // namespace

void Classifier::load_model() {
  HRSRC resource = FindResourceW(nullptr, L"MODEL", RT_RCDATA);
  model_.open_memory(LockResource(LoadResource(nullptr, resource)), SizeofResource(nullptr, resource)).or_throw();
  session_.create(model_).or_throw();
}

std::vector<Guess> Classifier::best_guesses() const {
  const pith::Tensor output = session_.output(0);
  const auto* scores = output.data<float>();
  if (scores == nullptr || output.count() == 0) throw std::runtime_error("The model gives no scores.");
  if (std::any_of(scores, scores + output.count(), [](float score) { return std::isnan(score); }))
    throw std::runtime_error("The model gives NaN.");
  const auto [lowest, highest] = std::minmax_element(scores, scores + output.count());
  const bool are_logits = *lowest < 0 || *highest > 1;
  std::vector<Guess> guesses;
  float total = 0;
  for (size_t i = 0; i < output.count(); ++i) {
    guesses.push_back({widen(i < model_.label_count() ? model_.label(i) : "class " + std::to_string(i)),
                       are_logits ? std::exp(scores[i] - *highest) : scores[i]});
    total += guesses.back().probability;
  }
  for (Guess& guess : guesses) guess.probability /= are_logits ? total : 1;
  std::sort(guesses.begin(), guesses.end(),
            [](const Guess& a, const Guess& b) { return a.probability > b.probability; });
  guesses.resize(std::min(guesses.size(), kGuesses));
  return guesses;
}

Result Classifier::classify(const std::wstring& path) {
  Result result;
  try {
    if (session_.get() == nullptr) load_model();
    read_pixels(path, result);
    const auto start = std::chrono::steady_clock::now();
    session_.set_picture(0, {result.bgra.data(), result.width, result.height, 0, PITH_PIXELS_BGRA}).or_throw();
    session_.run().or_throw();
    result.milliseconds = std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
    result.guesses = best_guesses();
  } catch (const std::exception& error) {
    result.error = widen(error.what());
  }
  return result;
}
