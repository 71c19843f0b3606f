struct Particle { float x, y, z, mass, vx, vy, vz, charge; };  // 32 bytes

// One array of whole particles.
__global__ void weigh_records(const Particle* particles, float* weights) {
    weights[threadIdx.x] = 9.8f * particles[threadIdx.x].mass;
}

// An array for each field.
__global__ void weigh_columns(const float* masses, float* weights) {
    weights[threadIdx.x] = 9.8f * masses[threadIdx.x];
}
