// What tin-run prints about a run.
#pragma once

#include "tinsmith/runtime.h"

#include <vector>

namespace tinsmith::run {

/// A line for each output: its type, shape, range and first elements.
void printOutputs(const tin_session *session);
void printDevices(const tin_device_list *list);
void printSetUp(const tin_model *model, double setUpMilliseconds, double firstRunMilliseconds);
void printTimes(const tin_session *session, std::vector<double> milliseconds);
/// A line for each kernel, averaged over `runs`.
void printProfile(const tin_session *session, size_t runs);

} // namespace tinsmith::run
