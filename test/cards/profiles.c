/* What each kind of card reports. What the firmware decides is as ibv_devinfo has shown it on one
 * card of the kind, but on bnxt_re it is the most that the driver allows, or an estimate. */
#include "test/cards/card.h"

#define MLX5                                                                                       \
    .device_prefix = "mlx5_", .vendor = 0x02c9, .part = 4123, .max_qp = 131072,                    \
    .max_qp_wr = 32768, .max_sge = 30, .max_inline = 828, .max_cq = 1 << 24, .max_cqe = 4194303,   \
    .max_mr = 1 << 24, .max_ah = INT32_MAX, .max_srq = 1 << 23, .max_srq_wr = 32767,               \
    .max_rd_atom = 16, .max_msg_sz = 1 << 30, .mtu = 4096, .atomics = IBV_ATOMIC_HCA,              \
    .has_ud = true

/* An MTU of 1024 is what RoCE makes of Ethernet's 1500. */
// clang-format off
static const profile_t profiles[] = {
    {.name = "mlx5-ib", MLX5, .is_infiniband = true, .gid_table_size = 8, .pkey_table_size = 128},
    {.name = "mlx5-roce", MLX5, .has_roce_1 = true, .gid_table_size = 255, .pkey_table_size = 1},
    {.name = "e810", .device_prefix = "irdma", .vendor = 0x8086, .part = 5522,
     .gid_table_size = 32, .pkey_table_size = 1,
     .max_qp = 4092, .max_qp_wr = 8127, .max_sge = 6, .max_inline = 101, .max_cq = 8189,
     .max_cqe = 1048574, .max_mr = 4194301, .max_ah = 131072, .max_srq = 0, .max_srq_wr = 0,
     .max_rd_atom = 8, .max_msg_sz = 1 << 30, .mtu = 1024, .atomics = IBV_ATOMIC_NONE,
     .has_ud = true},
    {.name = "bnxt_re", .device_prefix = "bnxt_re", .vendor = 0x14e4, .part = 5968,
     .has_roce_1 = true, .gid_table_size = 256, .pkey_table_size = 1, .refuses_max_srq_wr = true,
     .max_qp = 65536, .max_qp_wr = 65406, .max_sge = 6, .max_inline = 96, .max_cq = 65536,
     .max_cqe = 1048575, .max_mr = 262144, .max_ah = 65536, .max_srq = 65535, .max_srq_wr = 65534,
     .max_rd_atom = 126, .max_msg_sz = 1 << 30, .mtu = 1024, .atomics = IBV_ATOMIC_GLOB,
     .has_ud = true},
    {.name = "qedr", .device_prefix = "qedr", .vendor = 0x1077, .part = 32880,
     .has_roce_1 = true, .gid_table_size = 128, .pkey_table_size = 1,
     .max_qp = 8568, .max_qp_wr = 32767, .max_sge = 4, .max_inline = 256, .max_cq = 17136,
     .max_cqe = 8388480, .max_mr = 131070, .max_ah = 8568, .max_srq = 8192, .max_srq_wr = 32767,
     .max_rd_atom = 32, .max_msg_sz = 1U << 31, .mtu = 1024, .atomics = IBV_ATOMIC_GLOB,
     .has_ud = false},
};
// clang-format on

const profile_t *profile_named(const char *name)
{
    for (size_t i = 0; i < sizeof profiles / sizeof *profiles; i++)
        if (!strcmp(name, profiles[i].name))
            return &profiles[i];
    give_up("there is no profile %s", name);
}
