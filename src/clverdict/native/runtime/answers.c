#include "answers.h"
#include "settings.h"

void answer_outward(uint32_t name, void **words, size_t size) {
    int kind = kind_answered(name);
    for (size_t i = 0; i < size / sizeof *words; i++) {
        bool is_platform = name == ContextInfo_PROPERTIES && i % 2 && WORD(words[i - 1]) == ContextInfo_PLATFORM;
        if (kind || is_platform) words[i] = outer(kind ?: PLATFORM, words[i]);
    }
}

void results_outward(const Frame *f, void **list, size_t count) {
    for (size_t i = 0; f->spec->makes && i < count; i++) {
        if (f->spec->id == CreateSubDevices)
            list[i] = new_device(list[i]); /* a released one may have had its address */
        else if (f->spec->makes == DEVICE) list[i] = outer(DEVICE, list[i]);
        else list[i] = new_object(f->spec->makes, list[i], f->number + i);
    }
}

static bool asks(const Call *call, int id, Word name) { return call->spec->id == id && ARG(call, name) == name; }

const char *suffix_of(const Call *call) {
    const Object *of = ours(subject_of(call));
    if (!of) return "";
    if (asks(call, GetDeviceInfo, DeviceInfo_DRIVER_VERSION) || asks(call, GetPlatformInfo, PlatformInfo_VERSION))
        return settings.mark;
    bool names_device = asks(call, GetDeviceInfo, DeviceInfo_NAME) || asks(call, GetDeviceInfo, DeviceInfo_VERSION);
    return settings.as_gpu && names_device && !of->is_apart ? " as GPU" : "";
}

int32_t answer_with_suffix(const Call *inward, const char *suffix) {
    void *inner = subject_of(inward);
    Query query = FUNCTION_IN_SLOT(inner, inward->spec->slot);
    char text[4096] = "";
    if (query(inner, (uint32_t)ARG(inward, name), sizeof text - strlen(suffix) - 1, text, NULL))
        return (int32_t)inward->spec->invoke(query, inward->words);
    char *vendors_part = asks(inward, GetDeviceInfo, DeviceInfo_VERSION) ? strchr(text + strlen("OpenCL "), ' ') : NULL;
    if (vendors_part) *vendors_part = 0; /* darktable refuses a device that names PoCL there */
    size_t size = strlen(strcat(text, suffix)) + 1;
    if (ARG(inward, answer) && ARG(inward, room) < size) return Status_INVALID_VALUE;
    if (ARG(inward, answer)) memcpy(PTR(inward, answer), text, size);
    *(size_t *)PTR(inward, answered) = size;
    return Status_SUCCESS;
}

void let_cpus_match(Call *inward) {
    bool by_type = inward->spec->id == GetDeviceIDs || inward->spec->id == CreateContextFromType;
    if (settings.as_gpu && by_type && ARG(inward, type) & DeviceType_GPU) ARG(inward, type) |= DeviceType_CPU;
}

void show_as_gpu(const Call *answered) {
    Word type;
    if (!settings.as_gpu || !asks(answered, GetDeviceInfo, DeviceInfo_TYPE) || !ARG(answered, answer)) return;
    memcpy(&type, PTR(answered, answer), sizeof type);
    if (type & DeviceType_CPU) type = (type & ~(Word)DeviceType_CPU) | DeviceType_GPU;
    memcpy(PTR(answered, answer), &type, sizeof type);
}
