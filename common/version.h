#ifndef HW_VERSION_H
#define HW_VERSION_H

#define HW_VERSION "0.2.0"

#endif
