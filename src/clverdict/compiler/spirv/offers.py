"""What a device says of SPIR-V, given its extensions: the OpenCL SPIR-V Environment Specification's lists."""

from collections.abc import Collection

from clverdict.compiler.spirv.grammar import CAPABILITIES

INSTRUCTION_SETS = ("OpenCL.std", "OpenCL.DebugInfo.100")
OWN_EXTENSIONS = tuple(
    f"cl_khr_{name}"
    for name in (
        "il_program",
        "spirv_queries",
        "spirv_no_integer_wrap_decoration",
        "spirv_linkonce_odr",
        "expect_assume",
    )
)
_ALWAYS = """Addresses Float16Buffer Int64 Int16 Int8 Kernel Linkage Vector16 GenericPointer Groups ImageBasic
    LiteralSampler Sampled1D Image1D SampledBuffer ImageBuffer ImageReadWrite SubgroupDispatch UniformDecoration
    Pipes DeviceEnqueue"""
_BY_EXTENSION = {
    "cl_khr_fp16": "Float16",
    "cl_khr_fp64": "Float64",
    "cl_khr_int64_base_atomics": "Int64Atomics",
    "cl_khr_spirv_no_integer_wrap_decoration": "SPV_KHR_no_integer_wrap_decoration",
    "cl_khr_spirv_linkonce_odr": "SPV_KHR_linkonce_odr",
    "cl_khr_expect_assume": "SPV_KHR_expect_assume ExpectAssumeKHR",
    "cl_khr_extended_bit_ops": "SPV_KHR_bit_instructions BitInstructions",
    "cl_khr_integer_dot_product": "SPV_KHR_integer_dot_product DotProduct DotProductInput4x8Bit "
    "DotProductInput4x8BitPacked",
    "cl_khr_subgroup_shuffle": "GroupNonUniform GroupNonUniformShuffle",
    "cl_khr_subgroup_shuffle_relative": "GroupNonUniformShuffleRelative",
    "cl_khr_subgroup_rotate": "SPV_KHR_subgroup_rotate GroupNonUniformRotateKHR",
    "cl_khr_subgroup_non_uniform_vote": "GroupNonUniformVote",
    "cl_khr_subgroup_ballot": "GroupNonUniformBallot",
    "cl_khr_subgroup_non_uniform_arithmetic": "GroupNonUniformArithmetic",
    "cl_khr_subgroup_clustered_reduce": "GroupNonUniformClustered",
    "cl_intel_subgroups": "SPV_INTEL_subgroups SubgroupShuffleINTEL SubgroupBufferBlockIOINTEL "
    "SubgroupImageBlockIOINTEL",
    "cl_ext_float_atomics": "SPV_EXT_shader_atomic_float_add SPV_EXT_shader_atomic_float16_add "
    "SPV_EXT_shader_atomic_float_min_max AtomicFloat16AddEXT AtomicFloat32AddEXT AtomicFloat64AddEXT "
    "AtomicFloat16MinMaxEXT AtomicFloat32MinMaxEXT AtomicFloat64MinMaxEXT",
}


def _words(extensions: Collection[str]) -> list[str]:
    return " ".join([_ALWAYS, *(words for name, words in _BY_EXTENSION.items() if name in extensions)]).split()


def spirv_extensions(extensions: Collection[str]) -> list[str]:
    return [word for word in _words(extensions) if word.startswith("SPV_")]


def capabilities(extensions: Collection[str]) -> list[int]:
    words = _words(extensions)
    return [number for number, name in CAPABILITIES.items() if name in words]
