using System;
using System.Collections.Generic;
using System.Collections.ObjectModel;
using System.Runtime.InteropServices;

namespace Pith
{
    /// <summary>A packed model. Threads may share it, and its sessions outlive its disposal.</summary>
    public sealed unsafe class Model : IDisposable
    {
        internal readonly Native.ModelHandle Handle;
        internal volatile bool IsDisposed; // The handle cannot tell, while a session holds it.

        private Model(Native.ModelHandle handle)
        {
            Handle = handle;
            Inputs = List(i => Describe(Native.pith_model_input(handle, i)));
            OptionalInputs = List(i => Describe(Native.pith_model_optional_input(handle, i)));
            Outputs = List(i => Describe(Native.pith_model_output(handle, i)));
            Labels = List(i => Native.Decode(Native.pith_model_label(handle, i)));
            var metadata = new Dictionary<string, string>();
            byte* key;
            for (uint i = 0; (key = Native.pith_model_metadata_key(handle, (UIntPtr)i)) != null; ++i)
                metadata[Native.Decode(key)] = Native.Decode(Native.pith_model_metadata(handle, key));
            Metadata = new ReadOnlyDictionary<string, string>(metadata);
            GC.KeepAlive(handle);
        }

        public IReadOnlyList<Port> Inputs { get; }
        /// <summary>Those with a default value. A session numbers them after the others.</summary>
        public IReadOnlyList<Port> OptionalInputs { get; }
        public IReadOnlyList<Port> Outputs { get; }
        public IReadOnlyList<string> Labels { get; }
        public IReadOnlyDictionary<string, string> Metadata { get; }

        /// <summary>Maps a .pith file, which must not change while the model is open.</summary>
        public static Model Open(string path) => OpenFile(path, false, null);

        /// <summary>The same, with a file of packed weights that makes a second start nearly free. It is written if it is missing or stale.</summary>
        public static Model Open(string path, string cachePath) => OpenFile(path, false, cachePath);

        /// <summary>Reads a .pith file into memory, so that it may change or go while the model is open.</summary>
        public static Model Read(string path) => OpenFile(path, true, null);

        public static Model Read(string path, string cachePath) => OpenFile(path, true, cachePath);

        /// <summary>Opens a copy of the bytes of a .pith file.</summary>
        public static Model Open(byte[] contents)
        {
            if (contents == null) throw new ArgumentNullException(nameof(contents));
            IntPtr memory = Marshal.AllocHGlobal(contents.Length);
            Marshal.Copy(contents, 0, memory, contents.Length);
            Native.Message message;
            Native.ModelHandle handle;
            Status status = Native.pith_model_open_memory(memory, (UIntPtr)contents.Length, null, out handle, &message);
            if (status != Status.Ok) Marshal.FreeHGlobal(memory);
            Native.Check(status, &message);
            handle.Memory = memory;
            return new Model(handle);
        }

        public int FindInput(string name) => Find(Inputs, name, "input");
        public int FindOutput(string name) => Find(Outputs, name, "output");

        public void Dispose()
        {
            IsDisposed = true;
            Handle.Dispose();
        }

        private static Model OpenFile(string path, bool noMmap, string cachePath)
        {
            var options = new Native.ModelOptions { Size = (UIntPtr)sizeof(Native.ModelOptions), NoMmap = noMmap ? 1 : 0 };
            Native.Message message;
            Native.ModelHandle handle;
            fixed (byte* cache = cachePath == null ? null : Native.Encode(cachePath))
            {
                options.CachePath = cache;
                Native.Check(Native.pith_model_open(Native.Encode(path), &options, out handle, &message), &message);
            }
            return new Model(handle);
        }

        private static int Find(IReadOnlyList<Port> ports, string name, string role)
        {
            for (int i = 0; i < ports.Count; ++i)
            {
                if (ports[i].Name == name) return i;
            }
            throw new ArgumentException($"The model has no {role} \"{name}\".");
        }

        private static Port Describe(Native.Port* port) =>
            port == null ? null : new Port(Native.Decode(port->Name), port->Type, Native.Sizes(port->Shape, port->Rank));

        private static IReadOnlyList<T> List<T>(Func<UIntPtr, T> itemAt) where T : class
        {
            var items = new List<T>();
            for (T item; (item = itemAt((UIntPtr)items.Count)) != null;) items.Add(item);
            return items.AsReadOnly();
        }
    }
}
