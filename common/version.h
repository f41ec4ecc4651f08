#ifndef HW_VERSION_H
#define HW_VERSION_H

#define HW_VERSION "0.1.0"

#endif
