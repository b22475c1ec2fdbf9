/* Starts a program's `main`, with its arguments in UTF-8. */
#include "windows/win.h"
#include <corecrt_startup.h>

int main(int argc, char **argv);
void __main(void) {} /* which would run constructors */

void mainCRTStartup(void) {
    _set_app_type(_crt_console_app);
    _configure_wide_argv(_crt_argv_unexpanded_arguments);
    char **arguments = calloc((size_t)__argc + 1, sizeof *arguments);
    for (int i = 0; i < __argc; i++) arguments[i] = narrow_copy(__wargv[i]);
    exit(main(__argc, arguments));
}
