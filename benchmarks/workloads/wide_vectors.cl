kernel void stir(global const uchar *in, global uchar16 *out) {
    size_t i = get_global_id(0);
    uchar16 a = vload16(i, in), b = vload16((i + 1) % get_global_size(0), in);
    float16 mixed = convert_float16(a) * 0.75f + convert_float16(b.sFEDCBA9876543210) * 0.5f;
    uchar16 rounded = convert_uchar16_sat_rte(clamp(mixed, 3.0f, 300.0f));
    out[i] = select(add_sat(rounded, b >> (uchar)3), rotate(a, (uchar16)3), a > b) ^ b;
}
