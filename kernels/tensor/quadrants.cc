// Payne and Hanek's reduction. An angle is m 2^e with a whole m of 24 bits. In its product with 2/pi, the bits of 2/pi
// that weigh more than 2^(1 - e) give whole turns, so only the 96 from there on are multiplied, as integers. No float
// lies within 2^-31 of a multiple of pi/2, so the 62 bits that are kept of the fraction are plenty.
#include "kernels/tensor/quadrants.h"

#include <bit>
#include <cmath>
#include <numbers>

namespace pith::kernels {

void reduce_angles(int64_t count, float* angles, int32_t* quadrants) {
  // The binary point follows the first word.
  static constexpr uint32_t kTwoOverPi[] = {0,          0xA2F9836E, 0x4E441529, 0xFC2757D1,
                                            0xF534DDC0, 0xDB629599, 0x3C439041, 0xFE5163AB};
  for (int64_t i = 0; i < count; ++i) {
    if (angles[i] == HUGE_VALF) angles[i] = NAN;
    if (!(angles[i] > 4096)) continue;
    const auto bits = std::bit_cast<uint32_t>(angles[i]);
    const uint64_t mantissa = (bits & 0x7FFFFFU) | 0x800000U;
    const uint32_t first_bit = (bits >> 23) - 120;
    const auto times_word = [&](uint32_t word) {
      const uint32_t* pair = kTwoOverPi + first_bit / 32 + word;
      return mantissa * ((uint64_t{pair[0]} << 32 | pair[1]) << first_bit % 32 >> 32);
    };
    const uint64_t turn = (times_word(0) << 32) + times_word(1) + (times_word(2) >> 32);
    quadrants[i] = static_cast<int32_t>((turn + (uint64_t{1} << 61)) >> 62);
    angles[i] = static_cast<float>(static_cast<double>(static_cast<int64_t>(turn << 2)) * (std::numbers::pi * 0x1p-65));
  }
}

}  // namespace pith::kernels
