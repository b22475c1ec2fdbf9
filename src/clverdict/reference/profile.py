"""The device that the reference presents: its own, or one that a trace recorded."""

import struct
from collections.abc import Iterable
from functools import cached_property

from clverdict import __version__
from clverdict.api.calls import USM
from clverdict.api.constants import DeviceInfo as D
from clverdict.api.constants import DeviceType, Partition, PlatformInfo
from clverdict.api.parameters import FIRST_DEVICE_ID
from clverdict.api.records import Device
from clverdict.compiler.prelude import FLOAT_ATOMICS
from clverdict.compiler.spirv import grammar, offers
from clverdict.compiler.target import Setting, Target
from clverdict.trace import devices

PLATFORM_ID, DEVICE_ID = FIRST_DEVICE_ID, FIRST_DEVICE_ID + 1
NAME = "clverdict reference"
SUB_GROUP_SIZE = 32
SUB_GROUP_SIZES = (4, 8, 16, 32, 64, 128)
"""Those that the device lists for a kernel to require. It runs any other too."""
INTEL_SUB_GROUPS = (
    *(f"cl_intel_subgroups{types}" for types in ("", "_char", "_short", "_long")),
    *("cl_intel_subgroup_local_block_io", "cl_intel_required_subgroup_size", "cl_intel_spirv_subgroups"),
)
CXX = "cl_ext_cxx_for_opencl"
EXTENSIONS = [
    f"cl_khr_{name}"
    for name in [
        "icd",
        "byte_addressable_store",
        "global_int32_base_atomics",
        "global_int32_extended_atomics",
        "local_int32_base_atomics",
        "local_int32_extended_atomics",
        "int64_base_atomics",
        "int64_extended_atomics",
        "fp64",
        "fp16",
        "3d_image_writes",
        "depth_images",
        "image2d_from_buffer",
        "subgroups",
        "device_uuid",
        "suggested_local_work_size",
        "extended_bit_ops",
        "integer_dot_product",
        "subgroup_extended_types",
        "subgroup_shuffle",
        "subgroup_shuffle_relative",
        "subgroup_rotate",
        "subgroup_ballot",
        "subgroup_clustered_reduce",
        "subgroup_non_uniform_arithmetic",
        "subgroup_non_uniform_vote",
    ]
] + [
    *INTEL_SUB_GROUPS,
    "cl_ext_float_atomics",
    "cl_amd_media_ops",
    "cl_amd_media_ops2",
    USM,
    CXX,
    *offers.OWN_EXTENSIONS,
]
EXTENSION_VERSIONS = {"cl_khr_integer_dot_product": (2, 0), USM: (1, 2)}
FEATURES = [
    f"__opencl_c_{name}"
    for name in [
        "fp64",
        "int64",
        "images",
        "3d_image_writes",
        "read_write_images",
        "generic_address_space",
        "program_scope_global_variables",
        "atomic_order_acq_rel",
        "atomic_order_seq_cst",
        "atomic_scope_device",
        "atomic_scope_all_devices",
        "pipes",
        "device_enqueue",
        "subgroups",
        "work_group_collective_functions",
        "integer_dot_product_input_4x8bit",
        "integer_dot_product_input_4x8bit_packed",
    ]
] + [*FLOAT_ATOMICS]
FP_DENORM, FP_INF_NAN, FP_ROUND_TO_NEAREST, FP_CORRECTLY_ROUNDED_DIVIDE_SQRT = 1, 2, 4, 128
SYSTEM_SVM = 4
MAX_GROUP_ITEMS = 1 << 16
_NAME_VERSION = struct.Struct("<I64s")


def version(major: int, minor: int) -> int:
    return major << 22 | minor << 12


def versioned(names: list[str], number: int) -> bytes:
    return b"".join(_NAME_VERSION.pack(number, name.encode()) for name in names)


def _strings(names: Iterable[str]) -> bytes:
    """The shim gives the application a pointer to each."""
    return b"".join(name.encode() + b"\0" for name in names)


def _words(values: list[int], word: int) -> bytes:
    return b"".join(value.to_bytes(word, "little") for value in values)


def own_device(word_bits: int) -> Device:
    """It looks like a GPU, since some applications pass over CPU devices and small ones."""
    word, gib = word_bits // 8, 1 << 30
    texts: dict[int, str] = {
        PlatformInfo.PROFILE: "FULL_PROFILE",
        PlatformInfo.VERSION: f"OpenCL 3.1 clverdict {__version__}",
        PlatformInfo.NAME: "clverdict",
        PlatformInfo.VENDOR: "clverdict",
        PlatformInfo.EXTENSIONS: " ".join(EXTENSIONS),  # SYCL looks for USM here
        PlatformInfo.ICD_SUFFIX_KHR: "CLV",
        D.NAME: NAME,
        D.VENDOR: "clverdict",
        D.DRIVER_VERSION: __version__,
        D.PROFILE: "FULL_PROFILE",
        D.VERSION: "OpenCL 3.1 clverdict",
        D.OPENCL_C_VERSION: "OpenCL C 1.2 clverdict",
        D.EXTENSIONS: " ".join(EXTENSIONS),
        D.BUILT_IN_KERNELS: "",
        D.IL_VERSION: " ".join(f"SPIR-V_{major}.{minor}" for major, minor in grammar.VERSIONS),
        D.LATEST_CONFORMANCE_VERSION_PASSED: "v0000-01-01-00",
    }
    # fmt: off
    uints: dict[int, int] = {
        PlatformInfo.NUMERIC_VERSION: version(3, 1), D.NUMERIC_VERSION: version(3, 1), D.VENDOR_ID: 0,
        D.CXX_FOR_OPENCL_NUMERIC_VERSION_EXT: version(1, 0),
        D.MAX_PIPE_ARGS: 16, D.PIPE_MAX_ACTIVE_RESERVATIONS: 16, D.PIPE_MAX_PACKET_SIZE: 1024,
        D.QUEUE_ON_DEVICE_PREFERRED_SIZE: 1 << 18, D.QUEUE_ON_DEVICE_MAX_SIZE: 1 << 23, D.MAX_ON_DEVICE_EVENTS: 1024,
        D.MAX_ON_DEVICE_QUEUES: 4,
        D.MAX_COMPUTE_UNITS: 8, D.PARTITION_MAX_SUB_DEVICES: 8,
        D.MAX_WORK_ITEM_DIMENSIONS: 3, D.MAX_CLOCK_FREQUENCY: 1000, D.ADDRESS_BITS: word_bits,
        D.MAX_READ_IMAGE_ARGS: 128, D.MAX_WRITE_IMAGE_ARGS: 64, D.MAX_READ_WRITE_IMAGE_ARGS: 64, D.MAX_SAMPLERS: 32,
        D.MEM_BASE_ADDR_ALIGN: 1024, D.MIN_DATA_TYPE_ALIGN_SIZE: 128, D.GLOBAL_MEM_CACHE_TYPE: 2,
        D.GLOBAL_MEM_CACHELINE_SIZE: 64, D.MAX_CONSTANT_ARGS: 16, D.MAX_NUM_SUB_GROUPS: 1024 // SUB_GROUP_SIZE,
        D.SUB_GROUP_INDEPENDENT_FORWARD_PROGRESS: 1,
        **dict.fromkeys((
            *range(D.PREFERRED_VECTOR_WIDTH_CHAR, D.PREFERRED_VECTOR_WIDTH_DOUBLE + 1), D.PREFERRED_VECTOR_WIDTH_HALF,
            *range(D.NATIVE_VECTOR_WIDTH_CHAR, D.NATIVE_VECTOR_WIDTH_HALF + 1), D.IMAGE_SUPPORT, D.LOCAL_MEM_TYPE,
            D.ENDIAN_LITTLE, D.AVAILABLE, D.COMPILER_AVAILABLE, D.LINKER_AVAILABLE, D.REFERENCE_COUNT,
            D.PREFERRED_INTEROP_USER_SYNC, D.IMAGE_PITCH_ALIGNMENT, D.IMAGE_BASE_ADDRESS_ALIGNMENT,
            D.NON_UNIFORM_WORK_GROUP_SUPPORT, D.WORK_GROUP_COLLECTIVE_FUNCTIONS_SUPPORT,
            D.GENERIC_ADDRESS_SPACE_SUPPORT, D.PIPE_SUPPORT), 1),
        **dict.fromkeys((
            D.ERROR_CORRECTION_SUPPORT, D.HOST_UNIFIED_MEMORY,
            *range(D.PREFERRED_PLATFORM_ATOMIC_ALIGNMENT, D.PREFERRED_LOCAL_ATOMIC_ALIGNMENT + 1),
            D.LUID_VALID, D.NODE_MASK), 0),
    }
    longs: dict[int, int] = {
        PlatformInfo.HOST_TIMER_RESOLUTION: 1, D.TYPE: DeviceType.GPU, D.MAX_MEM_ALLOC_SIZE: gib * word // 4,
        D.GLOBAL_MEM_SIZE: gib * word // 2, D.SINGLE_FP_CONFIG: 0xBF, D.DOUBLE_FP_CONFIG: 0x3F, D.HALF_FP_CONFIG: 0x3F,
        D.GLOBAL_MEM_CACHE_SIZE: 1 << 20, D.MAX_CONSTANT_BUFFER_SIZE: 1 << 20, D.LOCAL_MEM_SIZE: 1 << 16,
        D.EXECUTION_CAPABILITIES: 1, D.QUEUE_ON_HOST_PROPERTIES: 3, D.QUEUE_ON_DEVICE_PROPERTIES: 3,
        D.PARTITION_AFFINITY_DOMAIN: 0, D.SVM_CAPABILITIES: 11, D.ATOMIC_MEMORY_CAPABILITIES: 0x77,
        D.ATOMIC_FENCE_CAPABILITIES: 0x7F, D.DEVICE_ENQUEUE_CAPABILITIES: 3, D.INTEGER_DOT_PRODUCT_CAPABILITIES: 3,
        **dict.fromkeys(range(D.SINGLE_FP_ATOMIC_CAPABILITIES_EXT, D.HALF_FP_ATOMIC_CAPABILITIES_EXT + 1), 0x70007),
        **dict.fromkeys(range(D.HOST_MEM_CAPABILITIES_INTEL, D.CROSS_DEVICE_SHARED_MEM_CAPABILITIES_INTEL + 1), 3),
        D.SHARED_SYSTEM_MEM_CAPABILITIES_INTEL: 0,
    }
    words: dict[int, int] = {
        D.MAX_WORK_GROUP_SIZE: 1024, D.IMAGE2D_MAX_WIDTH: 16384, D.IMAGE2D_MAX_HEIGHT: 16384, D.IMAGE3D_MAX_WIDTH: 2048,
        D.IMAGE3D_MAX_HEIGHT: 2048, D.IMAGE3D_MAX_DEPTH: 2048, D.IMAGE_MAX_BUFFER_SIZE: 1 << 27,
        D.IMAGE_MAX_ARRAY_SIZE: 2048, D.MAX_PARAMETER_SIZE: 4096, D.PROFILING_TIMER_RESOLUTION: 1,
        D.PLATFORM: PLATFORM_ID, D.PARENT_DEVICE: 0, D.PARTITION_TYPE: 0,
        D.PRINTF_BUFFER_SIZE: 1 << 22, D.MAX_GLOBAL_VARIABLE_SIZE: 1 << 26,
        D.GLOBAL_VARIABLE_PREFERRED_TOTAL_SIZE: 1 << 26, D.PREFERRED_WORK_GROUP_SIZE_MULTIPLE: SUB_GROUP_SIZE,
    }
    # fmt: on
    info = {name: text.encode() + b"\0" for name, text in texts.items()}
    for size, numbers in ((4, uints), (8, longs), (word, words)):
        info |= {name: number.to_bytes(size, "little") for name, number in numbers.items()}
    extensions = b"".join(versioned([name], version(*EXTENSION_VERSIONS.get(name, (1, 0)))) for name in EXTENSIONS)
    info |= {
        PlatformInfo.EXTENSIONS_WITH_VERSION: extensions,
        D.EXTENSIONS_WITH_VERSION: extensions,
        D.OPENCL_C_FEATURES: versioned(FEATURES, version(3, 0)),
        D.OPENCL_C_ALL_VERSIONS: b"".join(
            versioned(["OpenCL C"], version(*v)) for v in ((1, 0), (1, 1), (1, 2), (3, 0), (3, 1))
        ),
        D.UUID: b"clverdict device",
        D.DRIVER_UUID: f"clverdict {__version__}".encode().ljust(16, b"\0")[:16],
        D.LUID: bytes(8),
        D.PARTITION_PROPERTIES: _words([Partition.EQUALLY, Partition.BY_COUNTS], word),
        D.INTEGER_DOT_PRODUCT_ACCELERATION_PROPERTIES_8BIT: bytes(24),
        D.INTEGER_DOT_PRODUCT_ACCELERATION_PROPERTIES_4x8BIT_PACKED: bytes(24),
        D.ILS_WITH_VERSION: b"".join(versioned(["SPIR-V"], version(*each)) for each in grammar.VERSIONS),
        D.SPIRV_EXTENDED_INSTRUCTION_SETS: _strings(offers.INSTRUCTION_SETS),
        D.SPIRV_EXTENSIONS: _strings(offers.spirv_extensions(EXTENSIONS)),
        D.SPIRV_CAPABILITIES: b"".join(number.to_bytes(4, "little") for number in offers.capabilities(EXTENSIONS)),
        D.BUILT_IN_KERNELS_WITH_VERSION: b"",
        D.SUB_GROUP_SIZES_INTEL: _words(list(SUB_GROUP_SIZES), word),
    }
    info[D.MAX_WORK_ITEM_SIZES] = info[D.MAX_WORK_GROUP_SIZE] * 3
    return Device(DEVICE_ID, b"", {int(name): answer for name, answer in info.items()})


class DeviceWithMacros(Device):
    """A recorded device, with the judge's guess at the macros that its compiler defines. No trace holds one."""

    macros: Setting = ()


class Profile:
    def __init__(self, device: Device) -> None:
        self.device = device
        self.id = device.id
        self.label = devices.label(device)
        self.parent: Profile | None = None
        self.references = self.released_by = 0
        """Of a sub-device."""

    def __getitem__(self, name: int) -> int:
        return devices.number(self.device, name)

    @property
    def lineage(self) -> "list[Profile]":
        """It, its parent, and so on up to a root device."""
        return [self, *self.parent.lineage] if self.parent else [self]

    def partitions(self, word: int) -> list[int]:
        raw = self.device.info.get(D.PARTITION_PROPERTIES, b"")
        return [int.from_bytes(raw[at : at + word], "little") for at in range(0, len(raw), word)]

    @property
    def shares_all_memory(self) -> bool:
        """Its kernels may use any pointer of the host's, by system SVM or by USM."""
        return bool(self[D.SVM_CAPABILITIES] & SYSTEM_SVM or self[D.SHARED_SYSTEM_MEM_CAPABILITIES_INTEL])

    @property
    def has_pipes(self) -> bool:
        return bool(self[D.MAX_PIPE_ARGS])

    @property
    def most_items(self) -> int:
        """In a work-group."""
        return min(self[D.MAX_WORK_GROUP_SIZE], MAX_GROUP_ITEMS)

    @cached_property
    def item_sizes(self) -> list[int]:
        raw, count = self.device.info.get(D.MAX_WORK_ITEM_SIZES, b""), max(self[D.MAX_WORK_ITEM_DIMENSIONS], 3)
        size = len(raw) // count
        return [int.from_bytes(raw[axis * size : (axis + 1) * size], "little") for axis in range(3)]

    @cached_property
    def sub_group_size(self) -> int:
        """No query gives it for a device; the preferred multiple of the group size is it on GPUs."""
        multiple = self[D.PREFERRED_WORK_GROUP_SIZE_MULTIPLE]
        return multiple if 1 <= multiple <= 128 else SUB_GROUP_SIZE

    @property
    def takes_spirv(self) -> bool:
        return "SPIR-V" in devices.text(self.device, D.IL_VERSION)

    def versioned(self, name: int) -> list[tuple[int, str]]:
        raw = self.device.info.get(name, b"")
        entries = _NAME_VERSION.iter_unpack(raw[: len(raw) - len(raw) % _NAME_VERSION.size])
        return [(number, text.split(b"\0")[0].decode(errors="replace")) for number, text in entries]

    def _version_in(self, name: int) -> int:
        words = devices.text(self.device, name).split()
        found = next((word for word in words if word[:3:2].isdigit() and word[1:2] == "."), "1.2")
        return 100 * int(found[0]) + 10 * int(found[2:3] or 0)

    @cached_property
    def platform_version(self) -> int:
        """As 310 for 3.1. A platform is at least as new as its devices."""
        return max(self._version_in(PlatformInfo.VERSION), self._version_in(D.VERSION))

    @cached_property
    def target(self) -> Target:
        stated = [
            100 * (number >> 22) + 10 * (number >> 12 & 1023) for number, _ in self.versioned(D.OPENCL_C_ALL_VERSIONS)
        ]
        older = [each for each in (100, 110, 120, 200) if each <= self._version_in(D.OPENCL_C_VERSION)]
        configs = {16: D.HALF_FP_CONFIG, 32: D.SINGLE_FP_CONFIG, 64: D.DOUBLE_FP_CONFIG}

        def lacking(capability: int) -> tuple[int, ...]:
            return tuple(bits for bits, config in configs.items() if self[config] and not self[config] & capability)

        def plain(names: list[str]) -> tuple[str, ...]:
            return tuple(sorted({name for name in names if name.isascii() and name.isidentifier()}))

        return Target(
            address_bits=32 if self[D.ADDRESS_BITS] == 32 else 64,
            version=self._version_in(D.VERSION),
            languages=tuple(sorted({*stated, *older})),
            extensions=plain(devices.text(self.device, D.EXTENSIONS).split()),
            features=plain([name for _, name in self.versioned(D.OPENCL_C_FEATURES)]),
            images=bool(self[D.IMAGE_SUPPORT]),
            denormals=tuple(bits for bits, config in configs.items() if self[config] & FP_DENORM),
            embedded=devices.text(self.device, D.PROFILE) == "EMBEDDED_PROFILE",
            cxx={0: 0, 1: 100}.get(self[D.CXX_FOR_OPENCL_NUMERIC_VERSION_EXT] >> 22, 202100),
            macros=self.device.macros if isinstance(self.device, DeviceWithMacros) else (),
            truncating=lacking(FP_ROUND_TO_NEAREST),
            finite=lacking(FP_INF_NAN),
            exact_division=bool(self[D.SINGLE_FP_CONFIG] & FP_CORRECTLY_ROUNDED_DIVIDE_SQRT),
        )


def sub_device(parent: Profile, number: int, units: int, how: list[int], word: int) -> Profile:
    """Of the reference's own device. `how` is the scheme that made it, without the zeroes that end it."""
    own: dict[int, bytes] = dict.fromkeys((D.MAX_COMPUTE_UNITS, D.PARTITION_MAX_SUB_DEVICES), _words([units], 4))
    own[D.PARENT_DEVICE] = _words([parent.id], word)
    own[D.PARTITION_TYPE] = _words([*how, 0, 0] if how[0] == Partition.BY_COUNTS else [*how, 0], word)
    made = Profile(Device(number, b"", parent.device.info | own))
    made.parent, made.references = parent, 1
    return made
