# As a script: writes OUTPUT, a header with a digest of the sources under ROOT that decide how weights are packed.
# A cache of packed weights is valid only for the same digest.
file(GLOB_RECURSE sources "${ROOT}/kernels/*" "${ROOT}/runtime/*" "${ROOT}/cmake/Pins.cmake")
set(digests "${VARIANT}")
foreach(source IN LISTS sources)
  file(SHA1 "${source}" digest)
  string(APPEND digests ${digest})
endforeach()
string(SHA1 digest "${digests}")
string(SUBSTRING ${digest} 0 15 digest)
file(WRITE "${OUTPUT}" "#pragma once\ninline constexpr long long kBuildDigest = 0x${digest};\n")
