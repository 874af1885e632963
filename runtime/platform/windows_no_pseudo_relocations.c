/* MinGW's start-up code calls this to patch references to the data of other DLLs, in 3 kB that rewrite code pages. The
 * DLL has no such reference, and is linked with a flag that makes one an error. */
void _pei386_runtime_relocator(void) {}
