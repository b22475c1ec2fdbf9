#include "windows/entering/entering.h"

#include "record/host.h"

static const uint8_t shim64[] =
    {
#embed "../../../lib/windows64/OpenCL.dll"
    },
                     shim32[] =
                         {
#embed "../../../lib/windows32/OpenCL.dll"
                         },
                     enter64[] =
                         {
#embed "../../../lib/windows64/enter.exe"
                         },
                     enter32[] = {
#embed "../../../lib/windows32/enter.exe"
                     };
const Embedded embedded[] = {{"windows64/OpenCL.dll", shim64, sizeof shim64},
                             {"windows32/OpenCL.dll", shim32, sizeof shim32},
                             {"windows64/enter.exe", enter64, sizeof enter64},
                             {"windows32/enter.exe", enter32, sizeof enter32},
                             {0}};

NTSTATUS NTAPI RtlGetVersion(OSVERSIONINFOW *version);

void name_system(char name[PATH_BYTES]) {
    OSVERSIONINFOW version = {sizeof version};
    RtlGetVersion(&version);
    snprintf(name, PATH_BYTES, "Windows %lu.%lu.%lu%s, x86_64", version.dwMajorVersion, version.dwMinorVersion,
             version.dwBuildNumber, exported(GetModuleHandleA("ntdll.dll"), "wine_get_version") ? " under Wine" : "");
}

void set_variable(const char *name, const char *value) {
    SetEnvironmentVariableW(WIDE(name), value ? WIDE(value) : NULL);
}

/* The folder for temporary files is the user's own. */
bool make_session_folder(char path[PATH_BYTES]) {
    char temporary[PATH_BYTES];
    Wide wide;
    narrow(GetTempPathW(PATH_BYTES, wide.text) ? wide.text : L"", temporary);
    snprintf(path, PATH_BYTES, "%sclverdict-%lu-%llu", temporary, GetCurrentProcessId(), GetTickCount64());
    return *temporary && os_make_folder(path);
}

void remove_folder(const char *path) {
    char inside[PATH_BYTES], name[PATH_BYTES];
    WIN32_FIND_DATAW entry;
    snprintf(inside, sizeof inside, "%s\\*", path);
    HANDLE search = FindFirstFileW(WIDE(inside), &entry);
    for (bool has_one = search != INVALID_HANDLE_VALUE; has_one; has_one = FindNextFileW(search, &entry)) {
        narrow(entry.cFileName, name);
        snprintf(inside, sizeof inside, "%s\\%s", path, name);
        bool is_folder = (entry.dwFileAttributes & (FILE_ATTRIBUTE_DIRECTORY | FILE_ATTRIBUTE_REPARSE_POINT)) ==
                         FILE_ATTRIBUTE_DIRECTORY;
        if (*name && *name != '.') is_folder ? remove_folder(inside) : remove_file(inside);
    }
    FindClose(search);
    RemoveDirectoryW(WIDE(path));
}

FILE *create_file(const char *path) { return _wfopen(WIDE(path), L"wbxN"); }
bool replace_file(const char *path, const char *with) {
    return MoveFileExW(WIDE(with), WIDE(path), MOVEFILE_REPLACE_EXISTING);
}
void remove_file(const char *path) { DeleteFileW(WIDE(path)); }

bool can_be_replaced(const char *path) {
    DWORD attributes = GetFileAttributesW(WIDE(path));
    return attributes == INVALID_FILE_ATTRIBUTES ||
           !(attributes & (FILE_ATTRIBUTE_DIRECTORY | FILE_ATTRIBUTE_READONLY));
}

static volatile bool is_interrupted;
static HANDLE job, child;

/* When the console closes, we are ended as soon as this returns. */
static BOOL WINAPI on_console_event(DWORD event) {
    is_interrupted = true;
    if (event != CTRL_C_EVENT && event != CTRL_BREAK_EVENT) Sleep(INFINITE);
    return TRUE;
}

bool was_interrupted(void) { return is_interrupted; }

/* The command gets the rest of our line as it was typed, since each program splits that in its own way. */
static wchar_t *line_after(int skipped) {
    wchar_t *c = GetCommandLineW();
    for (int i = 0; i < skipped; i++, c += wcsspn(c, L" \t"))
        for (bool is_quoted = false; *c && (is_quoted || !wcschr(L" \t", *c)); c++) {
            if (i && *c == L'\\' && (c[1] == L'"' || c[1] == L'\\')) c++;
            else if (*c == L'"') is_quoted = !is_quoted;
        }
    return _wcsdup(c);
}

uint32_t start_command(char **command UNUSED, int skipped, const char *folder) {
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {{.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE}};
    PROCESS_INFORMATION started;
    SetConsoleCtrlHandler(on_console_event, TRUE);
    SetInformationJobObject(job = CreateJobObjectW(NULL, NULL), JobObjectExtendedLimitInformation, &limits,
                            sizeof limits);
    if (!CreateProcessW(NULL, line_after(skipped), NULL, NULL, TRUE, CREATE_SUSPENDED, NULL, NULL,
                        &(STARTUPINFOW){sizeof(STARTUPINFOW)}, &started))
        return 0;
    child = started.hProcess;
    if (AssignProcessToJobObject(job, child) && enter_process(child, started.hThread, folder) &&
        ResumeThread(started.hThread) != (DWORD)-1)
        return started.dwProcessId;
    TerminateProcess(child, 1);
    return 0;
}

/* The system starts these for a console and for a desktop, and they end only after us. */
static bool is_systems_own(DWORD id) {
    Wide path = {0}, windows;
    HANDLE process = OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION, FALSE, id);
    QueryFullProcessImageNameW(process, 0, path.text, &(DWORD){PATH_BYTES});
    CloseHandle(process);
    const wchar_t *name = wcsrchr(path.text, L'\\') ?: L"";
    bool is_in_windows = !_wcsnicmp(path.text, windows.text, GetSystemWindowsDirectoryW(windows.text, PATH_BYTES));
    return is_in_windows && (!_wcsicmp(name, L"\\conhost.exe") || !_wcsicmp(name, L"\\explorer.exe"));
}

static bool any_left(void) {
    struct {
        JOBOBJECT_BASIC_PROCESS_ID_LIST list;
        ULONG_PTR more[64];
    } members = {0};
    bool are_all = QueryInformationJobObject(job, JobObjectBasicProcessIdList, &members, sizeof members, NULL);
    const ULONG_PTR *ids = members.list.ProcessIdList;
    for (DWORD i = 0; are_all && i < members.list.NumberOfProcessIdsInList; i++)
        if (!is_systems_own((DWORD)ids[i])) return true;
    return !are_all && GetLastError() == ERROR_MORE_DATA;
}

Remaining remaining(int64_t *status, bool *has_ended) {
    DWORD code = 0;
    if (!(*has_ended = WaitForSingleObject(child, 0) == WAIT_OBJECT_0)) return SOME_LEFT;
    GetExitCodeProcess(child, &code);
    *status = code;
    return any_left() ? SOME_LEFT : NONE_LEFT;
}

/* The job has them all. */
bool is_in_use(const char *block UNUSED) { return false; }
void stop_process(uint32_t id UNUSED) {}

/* Ctrl-C has often reached it too. It gets a moment to save its own work. */
void stop_command(void) {
    WaitForSingleObject(child, 2000);
    TerminateJobObject(job, STATUS_CONTROL_C_EXIT);
    for (int tick = 0; tick < 100 && any_left(); tick++) Sleep(20);
}
