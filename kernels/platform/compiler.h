// What only some compilers can say.
#pragma once

#if defined(__GNUC__) && defined(__x86_64__)
#define PITH_PIN_VECTOR(vector) asm("" : "+v"(vector))
#else
#define PITH_PIN_VECTOR(vector)
#endif
