#pragma once

#define AASM_VERSION "0.1.0"
