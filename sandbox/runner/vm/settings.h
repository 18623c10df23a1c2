/*
 * What `keyhole run` decides about a virtual machine, as a list of words. qemu's command line is
 * made from it, and the guest reads it from its initramfs.
 */
#pragma once

#define VM_KERNEL_PATH "/.keyhole/vm/kernel"
#define VM_MODULES_PATH "/.keyhole/vm/modules"

/* In the initramfs. A null byte ends each word, and modules are numbered from 0. */
#define INITRAMFS_SETTINGS "/settings"
#define INITRAMFS_MODULE "/module%zu"

/* An export's tag has the place of its step among the steps. */
#define EXPORT_TAG "files%zu"

/* The guest's network, in ranges where no server has an address. */
#define VM_NETWORK "192.0.0.240/28"
#define VM_NETMASK "255.255.255.240"
#define VM_ROUTER "192.0.0.242"
#define VM_ADDRESS "192.0.0.250"
#define VM_PREFIX6 "fd6b:6579:686f:6c65::"

/* The default of fs.nr_open. */
#define VM_MOST_FILES (1 << 20)

enum vm_setting {
    VM_ACCELERATOR, /* kvm or tcg */
    VM_MEBIBYTES,
    VM_CPUS,
    VM_PROCESS_LIMIT, /* these two as a cgroup's pids.max and cpu.max take them, or empty */
    VM_CPU_LIMIT,
    VM_FILE_LIMIT,
    VM_USER,
    VM_GROUP,
    VM_HOST_NAME,
    VM_HOME,
    VM_STEPS, /* all other words are steps that build the file view, in order */
};

enum step_word {
    STEP_KIND,
    STEP_PATH,
    STEP_SOURCE, /* the folder that qemu exports for it, or where a link leads */
    STEP_WORDS,
};

enum step_kind {
    STEP_CACHED = 'c', /* a read-only folder whose contents the guest may keep */
    STEP_LIVE = 'l',   /* a folder that the guest asks about at each use */
    STEP_FILE = 'f',   /* one file of such a folder */
    STEP_LINK = 's',
};
