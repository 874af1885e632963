// Prints the calling conventions of the wrapper's imports, and where it looks for the DLL on 32 and on 64 bits.
using System;
using System.Collections.Generic;
using System.Reflection;
using System.Runtime.InteropServices;

static class Imports
{
    static void Main()
    {
        const BindingFlags Hidden = BindingFlags.Static | BindingFlags.NonPublic;
        Assembly wrapper = typeof(Pith.Model).Assembly;
        var conventions = new List<CallingConvention>();
        foreach (MethodInfo method in wrapper.GetType("Pith.Native").GetMethods(Hidden))
        {
            DllImportAttribute import = method.GetCustomAttribute<DllImportAttribute>();
            if (import != null && !conventions.Contains(import.CallingConvention)) conventions.Add(import.CallingConvention);
        }
        Console.WriteLine(string.Join(" ", conventions));

        MethodInfo candidates = wrapper.GetType("Pith.Loader").GetMethod("Candidates", Hidden);
        foreach (int pointerBytes in new[] { 4, 8 })
        {
            var paths = new List<string>();
            foreach (string path in (IEnumerable<string>)candidates.Invoke(null, new object[] { "pith1.dll", pointerBytes }))
            {
                if (!paths.Contains(path)) paths.Add(path);
            }
            Console.WriteLine(string.Join(" ", paths));
        }
    }
}
