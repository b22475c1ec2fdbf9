#include <windows.h>
#define MAP_FAILED NULL
#define mmap(address, size, ...) VirtualAlloc(address, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE)
#define munmap(address, size) VirtualFree(address, 0, MEM_RELEASE)
