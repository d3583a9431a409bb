//! Whether there is a GPU, found out without loading a driver, which takes time and a hundred megabytes or more.

use std::fs;
use std::path::Path;

/// Kernel drivers that offer a render node with no GPU behind it.
const VIRTUAL: [&str; 6] = ["vgem", "vkms", "virtio-pci", "virtio_gpu", "vmwgfx", "qxl"];

/// Names the machine's graphics hardware, in words that change when it does. `None` means that there is none.
pub fn hardware() -> Option<String> {
    if cfg!(not(target_os = "linux")) {
        return Some(std::env::consts::OS.into());
    }
    let nodes = fs::read_dir("/dev/dri").into_iter().flatten().flatten().filter_map(|node| {
        let name = node.file_name().into_string().ok().filter(|name| name.starts_with("renderD"))?;
        let device = Path::new("/sys/class/drm").join(name).join("device");
        let driver = fs::read_link(device.join("driver")).ok()?;
        let is_real = !VIRTUAL.iter().any(|name| driver.ends_with(name));
        is_real.then(|| fs::read_to_string(device.join("modalias")).unwrap_or_default())
    });
    // Containers are often given NVIDIA's nodes alone, and WSL has one of its own.
    let others = ["/dev/nvidiactl", "/dev/dxg"].into_iter().filter(|node| Path::new(node).exists());
    let mut found: Vec<String> = nodes.chain(others.map(String::from)).collect();
    found.sort();
    (!found.is_empty()).then(|| found.concat())
}
