// Keeps a session with threads in a global, so that it is destroyed while the plug-in unloads.
#include <windows.h>

#include <pith/pith.hpp>

namespace {
pith::Model model;
pith::Session session;
}  // namespace

extern "C" __declspec(dllexport) int start() { return model.open(L"" PITH_MODEL) && session.create(model, 2) ? 1 : 0; }
