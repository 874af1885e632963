// The rows for float layers, each with the trait that a layer needs for it. Of equal costs, the first row wins.
PITH_METHOD(Depthwise, kGrouped)
PITH_METHOD(SmallGroups, kGrouped)
PITH_METHOD(RoundedInput, kNarrowWeights)
PITH_METHOD(NarrowGemm, kNarrowWeights)
PITH_METHOD(Gemm, kAnyLayer)
PITH_METHOD(Winograd2, kAnyLayer)
PITH_METHOD(Winograd4, kAnyLayer)
PITH_METHOD(Pruned, kPrunedWeights)
