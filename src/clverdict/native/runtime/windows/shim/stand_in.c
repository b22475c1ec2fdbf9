/* The shim on Windows stands in for `OpenCL.dll`, since no setting makes a loader there hide the installed drivers.
 *
 * It is loaded before the application's entry point. In each loader that the process has or gets, it overwrites the
 * start of every function with a jump to its own. That is in memory only, and it does not matter how the application
 * found the function. Each child process is made to load the shim too. */
#include "windows/entering/entering.h"

#include "exports.h"
#include "loaders.h"
#include "process.h"
#include "stage.h"

static HMODULE self;

/* The session then knows that it has not seen all. */
static void leave_mark(const char *mark) {
    char path[PATH_BYTES];
    const char *session = os_variable("CLVERDICT_SESSION");
    snprintf(path, sizeof path, mark, session ?: "");
    if (session) os_make_folder(path);
}

static bool overwrite(void *place, const void *bytes, size_t size) {
    DWORD before;
    if (!VirtualProtect(place, size, PAGE_EXECUTE_READWRITE, &before)) return false;
    memcpy(place, bytes, size);
    VirtualProtect(place, size, before, &before);
    return FlushInstructionCache(GetCurrentProcess(), place, size);
}

/* Loaders. */

#pragma pack(push, 1)
typedef struct {
    uint8_t opcode;
    int32_t distance;
} Jump;
typedef struct {
    uint8_t opcode[6];
    void *to;
} FarJump;
#pragma pack(pop)

/* In 64 bits, a jump of five bytes reaches only so far. So it leads to a long one, in a page near the module. */
static FarJump *page_near(HMODULE module) {
    enum { STEP = 1 << 16, STEPS = 1 << 14 };
    void *page = NULL;
    for (intptr_t i = 1; !page && i < STEPS; i++)
        for (int side = -1; !page && side <= 1; side += 2)
            page = VirtualAlloc((uint8_t *)module + side * i * STEP, PAGE, MEM_RESERVE | MEM_COMMIT, PAGE_EXECUTE_READ);
    return page;
}

static bool redirect(HMODULE loader) {
    FarJump *far_jumps = sizeof(void *) == 8 ? page_near(loader) : NULL;
    if (sizeof(void *) == 8 && !far_jumps) return false;
    for (const Export *ours = exports; ours->name; ours++) {
        uint8_t *theirs = exported(loader, ours->name), *to = ours->function;
        /* That one only returns 0, and a linker may have merged it with any other function that does. */
        if (!theirs || !strcmp(ours->name, "clUnloadCompiler")) continue;
        if (far_jumps && !overwrite(far_jumps, &(FarJump){{0xff, 0x25}, to}, sizeof(FarJump))) return false;
        if (far_jumps) to = (uint8_t *)far_jumps++;
        if (!overwrite(theirs, &(Jump){0xe9, (int32_t)(to - (theirs + sizeof(Jump)))}, sizeof(Jump))) return false;
    }
    return true;
}

/* Drivers export the same functions, so the name decides. Wheels rename their loader, as to `opencl-9c0d.dll`. */
static bool is_loaders_name(const wchar_t *path) {
    const wchar_t *name = wcsrchr(path, L'\\') ? wcsrchr(path, L'\\') + 1 : path;
    if (!_wcsnicmp(name, L"lib", 3)) name += 3;
    return !_wcsnicmp(name, L"opencl", 6) && (name[6] == L'.' || name[6] == L'-');
}

static void meet(HMODULE module, const UNICODE_STRING *full_name) {
    Wide path = {0};
    if (module == self || !exported(module, "clGetExtensionFunctionAddress")) return;
    memcpy(path.text, full_name->Buffer, least(full_name->Length, sizeof path - sizeof *path.text));
    if (is_loaders_name(path.text)) {
        note_loader(narrow_copy(path.text));
        if (!redirect(module)) leave_mark(LOST_MARK);
    } else if (!may_load_drivers())
        leave_mark(BYPASS_MARK); /* a loader that is linked in, or one that ran before us, has loaded it */
}

static void CALLBACK on_module(ULONG reason, const void *notification, void *context UNUSED) {
    enum { LOADED = 1 };
    const struct {
        ULONG flags;
        const UNICODE_STRING *full_name, *base_name;
        HMODULE module;
    } *about = notification;
    if (reason == LOADED) meet(about->module, about->full_name);
}

static void meet_all_modules(void) {
    NTSTATUS(NTAPI * subscribe)(ULONG flags, void *callback, void *context, void **cookie);
    void *cookie;
    const LIST_ENTRY *head = &NtCurrentTeb()->ProcessEnvironmentBlock->Ldr->InMemoryOrderModuleList;
    for (const LIST_ENTRY *link = head->Flink; link != head; link = link->Flink) {
        const LDR_DATA_TABLE_ENTRY *entry = CONTAINING_RECORD(link, LDR_DATA_TABLE_ENTRY, InMemoryOrderLinks);
        meet(entry->DllBase, &entry->FullDllName);
    }
    subscribe = exported(GetModuleHandleA("ntdll.dll"), "LdrRegisterDllNotification");
    if (!subscribe || subscribe(0, on_module, NULL, &cookie)) leave_mark(LOST_MARK);
}

/* Children. Every way to start one ends in this system call, which leaves its thread suspended. */

typedef NTSTATUS NTAPI CreateUserProcess(HANDLE *process, HANDLE *thread, ULONG, ULONG, void *, void *, ULONG, ULONG,
                                         void *, void *, void *);
static CreateUserProcess *create_user_process;
static const char *our_folder;

/* From the innermost job. The session's job allows it to none, so that it keeps all of the command's processes. */
static bool may_break_away(void) {
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {0};
    QueryInformationJobObject(NULL, JobObjectExtendedLimitInformation, &limits, sizeof limits, NULL);
    return limits.BasicLimitInformation.LimitFlags & JOB_OBJECT_LIMIT_BREAKAWAY_OK;
}

static NTSTATUS NTAPI create_and_enter(HANDLE *process, HANDLE *thread, ULONG process_access, ULONG thread_access,
                                       void *process_attributes, void *thread_attributes, ULONG process_flags,
                                       ULONG thread_flags, void *parameters, void *information, void *attributes) {
    enum { BREAKS_AWAY = 1 };
    if (process_flags & BREAKS_AWAY && !may_break_away()) process_flags &= ~(ULONG)BREAKS_AWAY; /* or it would fail */
    NTSTATUS status =
        create_user_process(process, thread, process_access, thread_access, process_attributes, thread_attributes,
                            process_flags, thread_flags, parameters, information, attributes);
    if (NT_SUCCESS(status) && *process && !is_starting_helper() && !enter_process(*process, *thread, our_folder))
        leave_mark(LOST_MARK);
    return status;
}

static bool replace_import(HMODULE module, void *imported, void *replacement) {
    for (const IMAGE_IMPORT_DESCRIPTOR *library = imports_of(module); library->Name; library++)
        for (void **slot = in_module(module, library->FirstThunk); *slot; slot++)
            if (*slot == imported) return overwrite(slot, &replacement, sizeof replacement);
    return false;
}

static void follow_children(void) {
    our_folder = folder_of_both_widths(self);
    create_user_process = exported(GetModuleHandleA("ntdll.dll"), "NtCreateUserProcess");
    bool follows =
        replace_import(GetModuleHandleA("kernelbase.dll"), create_user_process, create_and_enter) ||
        replace_import(GetModuleHandleA("kernel32.dll"), create_user_process, create_and_enter); /* Windows 7 */
    if (!follows) leave_mark(LOST_MARK);
}

/* In a process that was given an environment of its own, it declines to be loaded. */
BOOL WINAPI DllMainCRTStartup(HMODULE module, DWORD reason, void *reserved UNUSED) {
    if (reason == DLL_PROCESS_DETACH) leave_session();
    if (reason != DLL_PROCESS_ATTACH) return TRUE;
    if (!os_variable("CLVERDICT_SESSION") && !os_variable("CLVERDICT_DRIVERS")) return FALSE;
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN, (void *)module, &self);
    meet_all_modules();
    follow_children();
    return TRUE;
}
