typedef struct { int x, y, z; } Triple;
typedef struct { Triple position, velocity; uint seed; ushort bounces; uchar kind, alive; } Particle;

int jolt(uint *seed) {
    *seed = *seed * 1664525u + 1013904223u;
    return (int)(*seed >> 28) - 8;
}

Triple add(Triple a, Triple b) { return (Triple){a.x + b.x, a.y + b.y, a.z + b.z}; }

void confine(int *position, int *velocity, Particle *p) {
    if (abs(*position) > 1000) {
        *position = clamp(*position, -1000, 1000);
        *velocity = -*velocity / (2 + p->kind);
        p->bounces++;
    }
}

kernel void advance(global Particle *particles) {
    Particle p = particles[get_global_id(0)];
    for (int step = 0; p.alive && step < 3; step++) {
        Triple push;
        push.x = jolt(&p.seed), push.y = jolt(&p.seed), push.z = jolt(&p.seed);
        p.velocity = add(p.velocity, push);
        p.position = add(p.position, p.velocity);
        confine(&p.position.x, &p.velocity.x, &p);
        confine(&p.position.y, &p.velocity.y, &p);
        confine(&p.position.z, &p.velocity.z, &p);
    }
    particles[get_global_id(0)] = p;
}
