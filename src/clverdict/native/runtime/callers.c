#include "callers.h"
#include "link.h"

enum { DEPTH = 32, OWN_FRAMES = 4 };

void note_caller(bool contended, bool unannounced) {
    static __thread Word thread; /* from 1 */
    static Word threads, last = 1 << 3;
    if (!thread) thread = ++threads;
    Word caller = thread << 3 | (Word)may_not_block() << 2 | (Word)contended << 1 | unannounced;
    if (caller == last) return;
    last = caller;
    begin_record("Caller", 4);
    put_uint(thread - 1);
    put_bool(may_not_block());
    put_bool(contended);
    put_bool(unannounced);
    end_record();
}

bool deserves_site(const Frame *f) {
    static int left_for_memory = 4096, left_for_others = 4096;
    const Spec *spec = f->spec;
    bool makes_memory = spec->makes == MEM || allocates(spec), is_query = !strncmp(spec->name, "Get", 3);
    bool may_be_blamed =
        spec->enqueues || spec->role == ROLE_RELEASE || spec->id == SVMFree || (f->status && !is_query);
    int *left = makes_memory ? &left_for_memory : &left_for_others;
    return (makes_memory || may_be_blamed) && *left > 0 && (*left)--;
}

/* A file, and an offset or a line in it. */
typedef struct {
    char file[PATH_BYTES];
    Word place;
} Step;

#define PYTHON(type, name, ...) \
    static type (*name)(__VA_ARGS__); \
    if (!name && !(name = os_python_symbol(#name))) return 0

/* None unless this is a Python thread. */
static int python_stack(Step *steps) {
    PYTHON(int, Py_IsInitialized, void);
    PYTHON(void *, PyGILState_GetThisThreadState, void);
    PYTHON(int, PyGILState_Ensure, void);
    PYTHON(void, PyGILState_Release, int);
    PYTHON(void *, PyErr_Occurred, void);
    PYTHON(void, PyErr_Clear, void);
    PYTHON(void *, PyThreadState_GetFrame, void *);
    PYTHON(void *, PyFrame_GetBack, void *);
    PYTHON(void *, PyFrame_GetCode, void *);
    PYTHON(int, PyFrame_GetLineNumber, void *);
    PYTHON(void *, PyObject_GetAttrString, void *, const char *);
    PYTHON(const char *, PyUnicode_AsUTF8, void *);
    PYTHON(void, Py_DecRef, void *);
    if (!Py_IsInitialized() || !PyGILState_GetThisThreadState()) return 0;
    int state = PyGILState_Ensure(), count = 0;
    void *frame = PyErr_Occurred() ? NULL : PyThreadState_GetFrame(PyGILState_GetThisThreadState());
    for (; frame && count < DEPTH; count++) {
        void *code = PyFrame_GetCode(frame), *name = PyObject_GetAttrString(code, "co_filename");
        void *back = PyFrame_GetBack(frame);
        snprintf(steps[count].file, PATH_BYTES, "%s", (name ? PyUnicode_AsUTF8(name) : NULL) ?: "");
        PyErr_Clear();
        int line = PyFrame_GetLineNumber(frame);
        steps[count].place = line > 0 ? (Word)line : 0;
        Py_DecRef(name), Py_DecRef(code), Py_DecRef(frame);
        frame = back;
    }
    Py_DecRef(frame);
    PyGILState_Release(state);
    return count;
}

static int native_stack(Step *steps) {
    void *frames[OWN_FRAMES + DEPTH];
    const uint8_t *own = os_module(send_site, steps->file);
    int depth = os_stack(frames, OWN_FRAMES + DEPTH), count = 0;
    for (int i = 0; i < depth && count < DEPTH; i++) {
        const uint8_t *module = os_module(frames[i], steps[count].file);
        if (module && module != own) steps[count++].place = WORD(frames[i]) - WORD(module);
    }
    return count;
}

static void put_steps(const Step *steps, int count) {
    put_array((size_t)count);
    for (int i = 0; i < count; i++) {
        put_array(2);
        put_text(steps[i].file);
        put_uint(steps[i].place);
    }
}

void send_site(Word number) {
    Step *steps = malloc(DEPTH * sizeof *steps);
    if (!steps) return;
    int in_python = python_stack(steps), in_native = in_python ? 0 : native_stack(steps);
    os_lock();
    begin_record("Site", 3);
    put_uint(number);
    put_steps(steps, in_native);
    put_steps(steps, in_python);
    end_record();
    os_unlock();
    free(steps);
}
