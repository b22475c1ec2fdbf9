/* Makes a process that was created suspended load the shim.
 *
 *     enter PROCESS_ID              and then lets it run
 *     enter PROCESS_ID THREAD_ID    and leaves it suspended */
#include "windows/entering/entering.h"
#include <tlhelp32.h>

static DWORD thread_of(DWORD process) {
    HANDLE threads = CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0);
    THREADENTRY32 thread = {sizeof thread};
    for (BOOL has_one = Thread32First(threads, &thread); has_one; has_one = Thread32Next(threads, &thread))
        if (thread.th32OwnerProcessID == process) return thread.th32ThreadID;
    return 0;
}

int main(int argc, char **argv) {
    if (argc < 2) return 2;
    bool resumes = argc == 2;
    DWORD process_id = strtoul(argv[1], NULL, 10),
          thread_id = resumes ? thread_of(process_id) : strtoul(argv[2], NULL, 10);
    HANDLE process =
        OpenProcess(PROCESS_QUERY_INFORMATION | PROCESS_VM_OPERATION | PROCESS_VM_WRITE, FALSE, process_id);
    HANDLE thread = OpenThread(THREAD_QUERY_INFORMATION | THREAD_SET_CONTEXT | THREAD_SUSPEND_RESUME, FALSE, thread_id);
    bool entered = process && thread && enter_process(process, thread, folder_of_both_widths(main));
    if (entered && (!resumes || ResumeThread(thread) != (DWORD)-1)) return 0;
    char complaint[128];
    snprintf(complaint, sizeof complaint, "the process cannot be made to load clverdict's library (error %lu)\n",
             GetLastError());
    fputs(complaint, stderr);
    return 1;
}
