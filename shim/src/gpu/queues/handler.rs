//! Where the runtime shows us a queue's packets: inside a doorbell ring, under its lock on that queue.

use std::ffi::c_void;

use hsatrace_format::settings::Domains;

use super::channel::Channel;
use super::dispatch::Launch;
use crate::gpu::api::PacketWriter;
use crate::gpu::is_followed;
use crate::gpu::packet::Packet;
use crate::gpu::state::{lock, privately};
use crate::tools;

/// # Safety
/// The arguments are the runtime's, and `channel` is a [`Channel`].
pub unsafe extern "C-unwind" fn handle_packets(
    packets: *const Packet,
    count: u64,
    first_index: u64,
    channel: *mut c_void,
    writer: PacketWriter,
) {
    // SAFETY: by the caller's word.
    let (packets, channel) =
        unsafe { (std::slice::from_raw_parts(packets, count as usize), &*channel.cast::<Channel>()) };
    // The runtime allows one call of the writer.
    let mut writer = Some(writer);
    let mut write = |packets: &[Packet]| {
        // SAFETY: the writer is valid during this call, and copies the packets.
        writer.take().map_or((), |writer| unsafe { writer(packets.as_ptr(), packets.len() as u64) })
    };
    if channel.is_inherited() || submit(channel, packets, first_index, &mut write).is_none() {
        write(packets);
    }
}

fn submit(channel: &Channel, packets: &[Packet], first_index: u64, write: impl FnOnce(&[Packet])) -> Option<()> {
    let launches = packets.iter().zip(first_index..).map(|(packet, index)| {
        (packet.is_dispatch() && is_followed(Domains::KERNEL)).then(|| {
            let mut claims = lock(&channel.claims);
            let (target, origin) = (claims.target, claims.origin_of(index));
            drop(claims);
            Launch::new(packet, target, origin)
        })
    });
    if !tools::wants(Domains::KERNEL) {
        return privately(|| channel.take_in(packets, first_index, launches, write));
    }
    let mut launches: Vec<_> = privately(|| launches.collect())?;
    for launch in launches.iter_mut().flatten() {
        launch.ticket = tools::dispatch_submitted(&launch.event);
    }
    privately(|| channel.take_in(packets, first_index, launches.into_iter(), write))
}
