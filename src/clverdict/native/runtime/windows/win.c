#include "win.h"

Wide widened(const char *text) {
    Wide wide;
    if (!MultiByteToWideChar(CP_UTF8, 0, text, -1, wide.text, PATH_BYTES)) *wide.text = 0;
    return wide;
}

void narrow(const wchar_t *text, char path[PATH_BYTES]) {
    if (!WideCharToMultiByte(CP_UTF8, 0, text, -1, path, PATH_BYTES, NULL, NULL)) *path = 0;
}

char *narrow_copy(const wchar_t *text) {
    int size = WideCharToMultiByte(CP_UTF8, 0, text, -1, NULL, 0, NULL, NULL);
    char *copy = calloc((size_t)size + 1, 1);
    WideCharToMultiByte(CP_UTF8, 0, text, -1, copy, size, NULL, NULL);
    return copy;
}

/* Empty for a module of the other width, as a .NET assembly may be. */
static IMAGE_DATA_DIRECTORY directory_of(HMODULE module, int entry) {
    const IMAGE_NT_HEADERS *headers = in_module(module, (DWORD)((IMAGE_DOS_HEADER *)module)->e_lfanew);
    const IMAGE_OPTIONAL_HEADER *header = &headers->OptionalHeader;
    bool has_it = header->Magic == IMAGE_NT_OPTIONAL_HDR_MAGIC && (DWORD)entry < header->NumberOfRvaAndSizes;
    return has_it ? header->DataDirectory[entry] : (IMAGE_DATA_DIRECTORY){0};
}

void *exported(HMODULE module, const char *name) {
    IMAGE_DATA_DIRECTORY directory = directory_of(module, IMAGE_DIRECTORY_ENTRY_EXPORT);
    if (!directory.Size) return NULL;
    const IMAGE_EXPORT_DIRECTORY *exports = in_module(module, directory.VirtualAddress);
    const DWORD *names = in_module(module, exports->AddressOfNames),
                *places = in_module(module, exports->AddressOfFunctions);
    const USHORT *ordinals = in_module(module, exports->AddressOfNameOrdinals);
    for (DWORD low = 0, high = exports->NumberOfNames; low < high;) { /* they are sorted */
        DWORD middle = (low + high) / 2;
        int order = strcmp(name, in_module(module, names[middle]));
        if (order < 0) high = middle;
        else if (order > 0) low = middle + 1;
        else {
            DWORD place = places[ordinals[middle]];
            return place - directory.VirtualAddress < directory.Size ? NULL : in_module(module, place);
        }
    }
    return NULL;
}

const IMAGE_IMPORT_DESCRIPTOR *imports_of(HMODULE module) {
    static const IMAGE_IMPORT_DESCRIPTOR none;
    IMAGE_DATA_DIRECTORY directory = directory_of(module, IMAGE_DIRECTORY_ENTRY_IMPORT);
    return directory.Size ? in_module(module, directory.VirtualAddress) : &none;
}
