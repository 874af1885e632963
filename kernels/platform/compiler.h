// What only some compilers can say.
#pragma once

#if defined(__GNUC__) && defined(__x86_64__)
#define PITH_PIN_VECTOR(vector) asm("" : "+v"(vector))
#else
#define PITH_PIN_VECTOR(vector)
#endif

#ifdef __GNUC__
#define PITH_IS_CONSTANT(value) __builtin_constant_p(value)
#define PITH_OUT_OF_LINE __attribute__((noinline))
#else
#define PITH_IS_CONSTANT(value) true
#define PITH_OUT_OF_LINE
#endif
