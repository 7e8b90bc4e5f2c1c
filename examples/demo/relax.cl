/* One step of relaxation: each value moves halfway to the target. */
kernel void relax(global float *field, float target) {
    size_t index = (size_t)__builtin_amdgcn_workgroup_id_x() * 256 + __builtin_amdgcn_workitem_id_x();
    field[index] = 0.5f * (field[index] + target);
}
