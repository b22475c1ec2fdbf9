#include "windows/entering/entering.h"

/* QueueUserAPC would also hand over our activation context, which means nothing in another process. */
NTSTATUS NTAPI NtQueueApcThread(HANDLE thread, void *function, void *first, void *second, void *third);

static __thread bool starts_helper;

bool is_starting_helper(void) { return starts_helper; }

const char *folder_of_both_widths(const void *code) {
    char path[PATH_BYTES];
    os_module(code, path);
    for (int i = 0; i < 2 && strrchr(path, '\\'); i++) *strrchr(path, '\\') = 0;
    return copy_of(path, strlen(path));
}

static bool is_emulated(HANDLE process) {
    BOOL answer = FALSE;
    return IsWow64Process(process, &answer) && answer;
}

/* kernel32 lies at one address in all processes of one width. */
static bool queue_loading(HANDLE process, HANDLE thread, const char *folder) {
    char path[PATH_BYTES];
    snprintf(path, sizeof path, "%s\\windows%d\\OpenCL.dll", folder, (int)(8 * sizeof(void *)));
    Wide shim = widened(path);
    size_t size = (wcslen(shim.text) + 1) * sizeof *shim.text;
    void *load = GetProcAddress(GetModuleHandleA("kernel32.dll"), "LoadLibraryExW");
    void *there = VirtualAllocEx(process, NULL, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
    return there && WriteProcessMemory(process, there, shim.text, size, NULL) &&
           !NtQueueApcThread(thread, load, there, NULL, NULL);
}

static bool ask_other_width(HANDLE process, HANDLE thread, const char *folder) {
    char program[PATH_BYTES], line[64];
    snprintf(program, sizeof program, "%s\\windows%d\\enter.exe", folder, sizeof(void *) == 8 ? 32 : 64);
    snprintf(line, sizeof line, "enter %lu %lu", GetProcessId(process), GetThreadId(thread));
    Wide arguments = widened(line);
    PROCESS_INFORMATION helper;
    DWORD status = 1;
    starts_helper = true;
    bool started = CreateProcessW(WIDE(program), arguments.text, NULL, NULL, FALSE, DETACHED_PROCESS, NULL, NULL,
                                  &(STARTUPINFOW){sizeof(STARTUPINFOW)}, &helper);
    starts_helper = false;
    if (!started) return false;
    WaitForSingleObject(helper.hProcess, INFINITE);
    GetExitCodeProcess(helper.hProcess, &status);
    CloseHandle(helper.hProcess), CloseHandle(helper.hThread);
    return !status;
}

bool enter_process(HANDLE process, HANDLE thread, const char *folder) {
    bool is_of_our_width = is_emulated(process) == is_emulated(GetCurrentProcess());
    return (is_of_our_width ? queue_loading : ask_other_width)(process, thread, folder);
}
