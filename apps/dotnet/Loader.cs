using System;
using System.Collections.Generic;
using System.IO;
using System.Runtime.InteropServices;

namespace Pith
{
    // An AnyCPU program on .NET Framework learns only when it starts which DLL it needs, and that runtime does not look
    // in the runtimes folder. Once a DLL is loaded, Windows gives it to every import of its name.
    internal static class Loader
    {
        private const uint FailCriticalErrors = 1;

        // Does nothing if there is no such DLL, which leaves the usual search.
        internal static void Preload(string name)
        {
            if (Environment.OSVersion.Platform != PlatformID.Win32NT) return;
            uint mode;
            SetThreadErrorMode(FailCriticalErrors, out mode); // No message box for another processor's DLL.
            foreach (string path in Candidates(name, IntPtr.Size))
            {
                if (File.Exists(path) && LoadLibraryW(path) != IntPtr.Zero) break;
            }
            SetThreadErrorMode(mode, out mode);
        }

        // Of the two 64-bit ones, Windows loads only that of the process's own kind.
        internal static IEnumerable<string> Candidates(string name, int pointerBytes)
        {
            string assembly = typeof(Loader).Assembly.Location;
            AppDomain domain = AppDomain.CurrentDomain; // Its folders are for hosts that run a copy of the assembly.
            string[] folders = { assembly == "" ? null : Path.GetDirectoryName(assembly), domain.BaseDirectory, domain.RelativeSearchPath };
            foreach (string folder in folders)
            {
                if (string.IsNullOrEmpty(folder)) continue;
                foreach (string runtime in pointerBytes == 4 ? new[] { "win-x86" } : new[] { "win-x64", "win-arm64" })
                    yield return Path.Combine(domain.BaseDirectory ?? "", folder, "runtimes", runtime, "native", name);
            }
        }

        [DllImport("kernel32", CharSet = CharSet.Unicode)] private static extern IntPtr LoadLibraryW(string path);
        [DllImport("kernel32")] private static extern bool SetThreadErrorMode(uint mode, out uint oldMode);
    }
}
