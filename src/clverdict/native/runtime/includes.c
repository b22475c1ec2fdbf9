#include "includes.h"
#include "describe.h"
#include "link.h"
#include "paths.h"

typedef struct {
    char *path;
    Buffer text;
} Included;

typedef struct {
    Buffer folders, missing; /* of texts that it owns */
    Buffer files;            /* of Included */
} Search;

#define EACH_ITEM(Type, item, buffer) \
    for (Type *item = (Type *)(buffer).bytes; (uint8_t *)item < (buffer).bytes + (buffer).used; item++)

static void add_text(Buffer *texts, const char *text, size_t size) {
    append(texts, &(char *){copy_of(text, size)}, sizeof(char *));
}

/* As one C string. */
static char *without_zeros(char *text, size_t size) {
    for (size_t i = 0; i < size; i++) text[i] = text[i] ?: ' ';
    return text;
}

void keep_source(Object *program, const Call *call) {
    size_t size;
    char *source = joined_source(call, &size);
    if (source && strstr(without_zeros(source, size), "include")) program->source = copy_of(source, size);
    free(source);
}

/* Splits as `api/options.py` does. Returns what follows the word, or NULL if there is none. */
static const char *next_option(const char *options, char word[PATH_BYTES]) {
    static const char spaces[] = " \t\r\n";
    bool is_quoted = false;
    size_t size = 0;
    if (!*(options += strspn(options, spaces))) return NULL;
    for (; *options && (is_quoted || !strchr(spaces, *options)); options++) {
        bool escapes =
            *options == '\\' && options[1] && (options[1] == '"' || (!is_quoted && strchr(spaces, options[1])));
        if (*options == '"') is_quoted = !is_quoted;
        else if (size < PATH_BYTES - 1) word[size++] = *(options += escapes);
    }
    word[size] = 0;
    return options;
}

static void find_folders(Search *search, const char *options, const char *directory) {
    char word[PATH_BYTES], folder[PATH_BYTES];
    while (options && (options = next_option(options, word))) {
        if (strncmp(word, "-I", 2)) continue;
        const char *name = word[2] ? word + 2 : word;
        if (name == word && !(options = next_option(options, word))) break;
        for (char *c = word; (c = strchr(c, '\\'));) *c = '/';
        if (join_paths(directory, name, folder)) add_text(&search->folders, folder, strlen(folder));
    }
    add_text(&search->folders, directory, strlen(directory));
}

static void scan(Search *search, const char *text, const char *here);

/* Says whether the file is there. */
static bool follow(Search *search, const char *folder, const char *name) {
    enum { PIECE = 1 << 16 };
    char *path = malloc(PATH_BYTES);
    bool is_known = false, is_named = join_paths(folder, name, path);
    EACH_ITEM(Included, one, search->files) is_known |= is_named && !strcmp(one->path, path);
    FILE *file = is_named && !is_known ? os_open_to_read(path) : NULL;
    if (file) {
        Buffer text = {0};
        for (size_t got = PIECE; got == PIECE; text.used -= PIECE - got)
            got = fread(extend(&text, PIECE), 1, PIECE, file);
        fclose(file);
        append(&search->files, &(Included){copy_of(path, strlen(path)), text}, sizeof(Included));
        char *copy = without_zeros(copy_of(text.bytes, text.used), text.used);
        strrchr(path, '/')[1] = 0;
        scan(search, copy, path);
        free(copy);
    }
    free(path);
    return file || is_known;
}

/* `operand` is the rest of the directive's line. */
static void include(Search *search, const char *operand, const char *here) {
    bool is_spelt = *operand == '"' || *operand == '<';
    size_t size = strcspn(operand + is_spelt, !is_spelt ? "\r\n" : *operand == '<' ? ">\r\n" : "\"\r\n");
    char *name = copy_of(operand + is_spelt, size);
    bool is_found = is_spelt && follow(search, here, name);
    EACH_ITEM(char *, folder, search->folders) is_found = is_found || (is_spelt && follow(search, *folder, name));
    if (size && !is_found) add_text(&search->missing, name, size);
    free(name);
}

static void scan(Search *search, const char *text, const char *here) {
    static const char blanks[] = " \t", byte_order_mark[] = "\xef\xbb\xbf";
    for (const char *c = text; *c; c += strcspn(c, "\r\n"), c += !!*c) {
        if (!strncmp(c, byte_order_mark, 3)) c += 3;
        if (*(c += strspn(c, blanks)) != '#') continue;
        c += 1 + strspn(c + 1, blanks);
        if (!strncmp(c, "include", 7)) include(search, c + 7 + strspn(c + 7, blanks), here);
    }
}

static void scan_program(Search *search, void *handle, const char *directory) {
    const Object *program = ours(handle);
    if (program && program->source) scan(search, program->source, directory);
}

void send_includes(const Call *call) {
    char directory[PATH_BYTES];
    Search search = {0};
    void **headers = PTR(call, headers);
    os_working_directory(directory);
    find_folders(&search, PTR(call, options), directory);
    scan_program(&search, PTR(call, program), directory);
    for (Word i = 0; headers && i < ARG(call, headers_count); i++) scan_program(&search, headers[i], directory);

    begin_record("Includes", 3);
    put_text(directory);
    put_map(search.files.used / sizeof(Included));
    EACH_ITEM(Included, one, search.files) {
        put_text(one->path);
        put_array(1);
        put_bytes(one->text.bytes, one->text.used);
        free(one->path), free(one->text.bytes);
    }
    put_array(search.missing.used / sizeof(char *));
    EACH_ITEM(char *, name, search.missing) put_text(*name), free(*name);
    end_record();
    EACH_ITEM(char *, folder, search.folders) free(*folder);
    free(search.folders.bytes), free(search.files.bytes), free(search.missing.bytes);
}
