using System;
using System.Collections.Generic;
using System.Runtime.InteropServices;
using System.Text;

namespace Pith
{
    // pith/pith.h. Passing a SafeHandle keeps it alive for the call, and throws if it has been disposed.
    internal static unsafe class Native
    {
        private const string Library = "pith1";
        private const CallingConvention Cdecl = CallingConvention.Cdecl; // The default differs on 32-bit Windows.

        static Native() { Loader.Preload(Library + ".dll"); }

        internal struct Message
        {
            public fixed byte Text[1024];
        }

#pragma warning disable 649 // The library fills these.
        internal struct Port
        {
            public byte* Name;
            public ElementType Type;
            public int Rank;
            public long* Shape;
        }

        internal struct Tensor
        {
            public ElementType Type;
            public int Rank;
            public long* Shape;
            public void* Data;
            public UIntPtr Count;
        }
#pragma warning restore 649

#pragma warning disable 649 // Zero means the default.
        internal struct ModelOptions
        {
            public UIntPtr Size;
            public IntPtr Allocator;
            public int IsaLimit;
            public UIntPtr MemoryLimit;
            public int NoMmap;
            public byte* CachePath;
        }
#pragma warning restore 649

        internal struct SessionOptions
        {
            public UIntPtr Size;
            public uint Threads;
            public UIntPtr MemoryLimit;
            public UIntPtr ActivationBytes;
        }

        internal struct Picture
        {
            public byte* TopRow;
            public int Width;
            public int Height;
            public IntPtr RowStride;
            public PixelFormat Format;
        }

        internal sealed class ModelHandle : SafeHandle
        {
            public ModelHandle() : base(IntPtr.Zero, true) { }

            // The copy that it was opened from, if any.
            public IntPtr Memory;

            public override bool IsInvalid => handle == IntPtr.Zero;

            protected override bool ReleaseHandle()
            {
                pith_model_close(handle);
                Marshal.FreeHGlobal(Memory);
                return true;
            }
        }

        internal sealed class SessionHandle : SafeHandle
        {
            private ModelHandle model;

            public SessionHandle() : base(IntPtr.Zero, true) { }

            public override bool IsInvalid => handle == IntPtr.Zero;

            // The arrays that the session is bound to, by the number of an input, or by ~ that of an output.
            private readonly Dictionary<int, GCHandle> pins = new Dictionary<int, GCHandle>();

            // Takes over the pin, if it is allocated, and frees the one that it replaces.
            public void KeepPin(int key, GCHandle pin)
            {
                GCHandle old;
                if (pins.TryGetValue(key, out old)) old.Free();
                pins.Remove(key);
                if (pin.IsAllocated) pins.Add(key, pin);
            }

            // Takes over one reference, so that the model's memory outlives the session.
            public void Keep(ModelHandle referenced) => model = referenced;

            protected override bool ReleaseHandle()
            {
                pith_session_destroy(handle);
                foreach (GCHandle pin in pins.Values) pin.Free();
                model?.DangerousRelease();
                return true;
            }
        }

        // A limit beyond a 32-bit process's reach is as good as the largest.
        internal static UIntPtr Limit(long bytes) => (UIntPtr)Math.Min(checked((ulong)bytes), UIntPtr.Size == 4 ? uint.MaxValue : ulong.MaxValue);

        internal static byte[] Encode(string text)
        {
            if (text == null) throw new ArgumentNullException(nameof(text));
            if (text.IndexOf('\0') >= 0) throw new ArgumentException("The text contains a null character.");
            return Encoding.UTF8.GetBytes(text + "\0");
        }

        internal static string Decode(byte* text)
        {
            if (text == null) return null;
            int length = 0;
            while (text[length] != 0) ++length;
            return new string((sbyte*)text, 0, length, Encoding.UTF8);
        }

        internal static long[] Sizes(long* shape, int rank)
        {
            if (rank < 0) return null;
            var sizes = new long[rank];
            for (int axis = 0; axis < rank; ++axis) sizes[axis] = shape[axis];
            return sizes;
        }

        internal static void Check(Status status, Message* message)
        {
            if (status != Status.Ok) throw new PithException(status, Decode(message->Text));
        }

        [DllImport(Library, CallingConvention = Cdecl)] internal static extern UIntPtr pith_type_size(ElementType type);
        [DllImport(Library, CallingConvention = Cdecl)] internal static extern Status pith_model_open(byte[] path, ModelOptions* options, out ModelHandle model, Message* error);
        [DllImport(Library, CallingConvention = Cdecl)] internal static extern Status pith_model_open_memory(IntPtr data, UIntPtr bytes, void* options, out ModelHandle model, Message* error);
        [DllImport(Library, CallingConvention = Cdecl)] private static extern void pith_model_close(IntPtr model);
        [DllImport(Library, CallingConvention = Cdecl)] internal static extern Port* pith_model_optional_input(ModelHandle model, UIntPtr index);
        [DllImport(Library, CallingConvention = Cdecl)] internal static extern Status pith_session_restore_input(SessionHandle session, UIntPtr index, Message* error);
        [DllImport(Library, CallingConvention = Cdecl)] internal static extern Port* pith_model_input(ModelHandle model, UIntPtr index);
        [DllImport(Library, CallingConvention = Cdecl)] internal static extern Port* pith_model_output(ModelHandle model, UIntPtr index);
        [DllImport(Library, CallingConvention = Cdecl)] internal static extern byte* pith_model_label(ModelHandle model, UIntPtr index);
        [DllImport(Library, CallingConvention = Cdecl)] internal static extern byte* pith_model_metadata_key(ModelHandle model, UIntPtr index);
        [DllImport(Library, CallingConvention = Cdecl)] internal static extern byte* pith_model_metadata(ModelHandle model, byte* key);
        [DllImport(Library, CallingConvention = Cdecl)] internal static extern Status pith_session_create(ModelHandle model, SessionOptions* options, out SessionHandle session, Message* error);
        [DllImport(Library, CallingConvention = Cdecl)] private static extern void pith_session_destroy(IntPtr session);
        [DllImport(Library, CallingConvention = Cdecl)] internal static extern Status pith_session_set_input(SessionHandle session, UIntPtr index, ElementType type, long[] shape, UIntPtr rank, IntPtr data, Message* error);
        [DllImport(Library, CallingConvention = Cdecl)] internal static extern Status pith_session_set_picture(SessionHandle session, UIntPtr index, Picture* picture, void* options, out Placement placement, Message* error);
        [DllImport(Library, CallingConvention = Cdecl)] internal static extern Status pith_session_run(SessionHandle session, Message* error);
        [DllImport(Library, CallingConvention = Cdecl)] internal static extern Tensor* pith_session_output(SessionHandle session, UIntPtr index);
        [DllImport(Library, CallingConvention = Cdecl)] internal static extern Status pith_session_tie(SessionHandle session, UIntPtr output, UIntPtr input, Message* error);
        [DllImport(Library, CallingConvention = Cdecl)] internal static extern Status pith_session_reset(SessionHandle session, Message* error);
        [DllImport(Library, CallingConvention = Cdecl)] internal static extern Status pith_session_truncate(SessionHandle session, long length, Message* error);
        [DllImport(Library, CallingConvention = Cdecl)] internal static extern Status pith_session_bind_input(SessionHandle session, UIntPtr index, ElementType type, long[] shape, UIntPtr rank, IntPtr data, UIntPtr bytes, Message* error);
        [DllImport(Library, CallingConvention = Cdecl)] internal static extern Status pith_session_bind_output(SessionHandle session, UIntPtr index, IntPtr data, UIntPtr bytes, int overflow, Message* error);
        [DllImport(Library, CallingConvention = Cdecl)] internal static extern Status pith_session_trim(SessionHandle session, Message* error);
        [DllImport(Library, CallingConvention = Cdecl)] internal static extern UIntPtr pith_session_activation_bytes(SessionHandle session);
        [DllImport(Library, CallingConvention = Cdecl)] internal static extern Status pith_session_find_input(SessionHandle session, byte[] name, out UIntPtr index, Message* error);
        [DllImport(Library, CallingConvention = Cdecl)] internal static extern void pith_session_cancel(SessionHandle session);
        [DllImport(Library, CallingConvention = Cdecl)] internal static extern void pith_session_withdraw_cancel(SessionHandle session);
    }
}
