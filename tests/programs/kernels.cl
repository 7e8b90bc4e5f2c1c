/* The simulated GPU runs no code, so these differ only in name. */
kernel void add_one(global int *p) { p[__builtin_amdgcn_workitem_id_x()] += 1; }
kernel void scale(global int *p) { p[__builtin_amdgcn_workitem_id_x()] *= 2; }
kernel void clear(global int *p) { p[__builtin_amdgcn_workitem_id_x()] = 0; }
