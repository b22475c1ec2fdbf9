#include "settings.h"
#include "os.h"

struct Settings settings;

void read_settings(void) {
    settings.session = os_variable("CLVERDICT_SESSION") ?: "";
    settings.drivers = os_variable("CLVERDICT_DRIVERS");
    settings.mark = os_variable("CLVERDICT_MARK") ?: "";
    settings.remote = !settings.drivers;
    settings.as_gpu = os_variable("CLVERDICT_AS_GPU");
    settings.capturing = *settings.session && !strcmp(settings.session, os_variable("CLVERDICT_CAPTURE") ?: "");
}
