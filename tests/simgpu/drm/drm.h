// linux/kfd_ioctl.h includes this, and Debian 12 has it only under libdrm's name.
#pragma once

#include <libdrm/drm.h>
