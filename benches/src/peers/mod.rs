//! The systems that draftfence is compared with. Each compares the generation, stores the revision
//! and syncs before it responds. None authenticates the client or validates the order.

pub mod etcd;
pub mod pgbench;
pub mod redis;
