#include "process.h"
#include "describe.h"
#include "link.h"
#include "pages.h"
#include "settings.h"
#include "watches.h"

static const char *loader_path;
static bool was_forked;

static void open_stream(void) {
    if (!open_link()) return;
    begin_record("Process", 5);
    put_uint(8 * sizeof(void *));
    put_text(loader_path);
    put_bool(any_created_object());
    put_bool(settings.replaying);
    put_bool(settings.as_gpu);
    end_record();
}

static void after_fork(void) {
    os_unlock();
    hang_up();
    was_forked = true;
    forget_shapes();
    forget_watches();
    forget_pages();
    os_forget_tracking();
}

void join_session(const char *loader) {
    loader_path = loader;
    os_on_fork(after_fork);
    open_stream();
}

void rejoin_if_forked(void) {
    if (!was_forked) return;
    was_forked = false;
    open_stream();
    if (is_linked() && !settings.remote) announce_devices();
}

void leave_session(void) {
    if (!is_linked() || !os_try_lock()) return;
    stop_watching(NULL);
    check_all_pages();
    os_unlock();
}
