#include "windows/win.h"

#include "loaders.h"
#include "platforms.h"
#include "settings.h"

static const char *loader;

void note_loader(const char *path) { loader = loader ?: path; }
bool may_load_drivers(void) { return settings.drivers; }

/* clverdict-record knows no drivers. A copy of the application's loader, which we leave as it is, finds them. */
static const char *copy_of_loader(void) {
    char copy[PATH_BYTES];
    Wide original;
    if (loader) original = widened(loader);
    else if (!SearchPathW(NULL, L"OpenCL.dll", NULL, PATH_BYTES, original.text, NULL)) return "";
    snprintf(copy, sizeof copy, "%s\\loader%u.dll", settings.session, os_process_id());
    CopyFileW(original.text, WIDE(copy), FALSE);
    SetFileAttributesW(WIDE(copy), FILE_ATTRIBUTE_NORMAL);
    return copy_of(copy, strlen(copy));
}

static void start(void) {
    read_settings();
    if (settings.capturing) settings.drivers = copy_of_loader(), settings.remote = false;
    start_platforms(loader ?: "");
}

void start_standing_in(void) { os_once(start); }
