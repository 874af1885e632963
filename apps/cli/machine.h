// This machine, in words for a report. They name no user, host or serial number.
#pragma once

#include <string>

namespace pith::cli {

std::string operating_system_text();
std::string processor_text();

}  // namespace pith::cli
