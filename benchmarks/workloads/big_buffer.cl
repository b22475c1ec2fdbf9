kernel void increment(global uint *words) { words[get_global_id(0)]++; }
