# Every third-party source, pinned.
#   pith_pin(NAME  DEBIAN_SOURCE/SUITE  GITHUB_REPOSITORY  UPSTREAM_REVISION  SHA256_OF_DEBIAN'S_ARCHIVE)
macro(pith_pin name debian repository revision sha256)
  set(pith_${name}_debian ${debian})
  set(pith_${name}_repository ${repository})
  set(pith_${name}_revision ${revision})
  set(pith_${name}_sha256 ${sha256})
endmacro()

pith_pin(xnnpack xnnpack/trixie google/XNNPACK 4ea82e595b36106653175dcb04b2aa532660d0d8
  90bde2caef0f880f627bab0dc805a86c4b8070cd98e3243db3046ab3f3be1a99)
pith_pin(pthreadpool pthreadpool/trixie Maratyszcza/pthreadpool 560c60d342a76076f0557a3946924c6478470044
  4cc3cbd933b28131d2a34edc54f76af9fb41bc490af5eae1a5bd3cd07ea90708)
pith_pin(cpuinfo cpuinfo/sid pytorch/cpuinfo 877328f188a3c7d1fa855871a278eb48d530c4c0
  557ca404a3836b9f335a3a06b65ff9fe9dbaaefab7fb5c0185f53d9f33615a10)
pith_pin(flatbuffers flatbuffers/trixie google/flatbuffers v23.5.26
  0d309fd2c47bbbebd450e68d1419c336d53d1b8f5ce47e1f1f7f28f452fc6f3b)
pith_pin(xxhash xxhash/trixie Cyan4973/xxHash v0.8.3
  aae608dfe8213dfd05d909a57718ef82f30722c392344583d3f39050c7f29a80)
pith_pin(doctest doctest/trixie doctest/doctest v2.4.11
  632ed2c05a7f53fa961381497bf8069093f0d6628c5f26286161fbd32a560186)
pith_pin(highway highway/trixie google/highway 1.2.0
  7e0be78b8318e8bdbf6fa545d2ecb4c90f947df03f7aadc42c1967f019e63343)
pith_pin(protozero protozero/trixie mapbox/protozero v1.8.1
  6c7a896f1dc08435e8cd4f3780ff688cd0bfce6890599b755f6f3cb36398dc25)
pith_pin(ordered_map ordered-map/trixie Tessil/ordered-map v1.0.0
  49cd436b8bdacb01d5f4afd7aab0c0d6fa57433dfc29d65f08a5f1ed1e2af26b)
pith_pin(cli11 cli11/trixie CLIUtils/CLI11 v2.4.1
  0b8fbf2398875f15f30a675c7f412123a2aaa38df2863e991de72004fd5f1292)
pith_pin(json nlohmann-json3/trixie nlohmann/json v3.11.3
  0d8ef5af7f9794e3263480193c491549b2ba6cc74bb018906202ada498a79406)
pith_pin(rapidjson rapidjson/trixie Tencent/rapidjson v1.1.0
  92aa6402743012e5f2c3db17def1ff5273df4f3ca7a8f8ed9f1041d392c14ce7)
pith_pin(stb libstb/trixie nothings/stb 5c205738c191bcb0abc65c4febfa9bd25ff35234
  a3a5820445a7dd063516bb542a5cd54ced8efc9c5a30bfbaae1bab6dec2c1a74)
pith_pin(libexif libexif/trixie libexif/libexif v0.6.25
  ee0795432c20d2fdb2a8a579dd6fc0e19d402e36f14f42c03ab60d2345950f09)
pith_pin(liblzf liblzf/trixie nemequ/liblzf fb25820c3c0aeafd127956ae6c115063b47e459a
  9c5de01f7b9ccae40c3f619d26a7abec9986c06c36d260c179cedd04b89fb46a)

# Only its headers, for the stand-in. Debian's are too old, so the archive is conda-forge's.
set(pith_onnxruntime_release 1.24.2)
set(pith_onnxruntime_conda onnxruntime-cpp=1.24.2=hc421db2_0_cpu)
set(pith_onnxruntime_sha256 b7bfb985994f2fd5efec3e513e07f4ee54b5b452db93f9e3c377fbffc4a1561c)
set(pith_onnxruntime_header_sha256 9ed0d7054a4e74249467365b25b415d36f51a44a6349e2a994a1812e4723d1e2)
set(pith_onnxruntime_repository microsoft/onnxruntime)
set(pith_onnxruntime_revision v1.24.2)
