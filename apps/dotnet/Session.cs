using System;
using System.Runtime.InteropServices;
using System.Threading;

namespace Pith
{
    /// <summary>Runs a model. Threads that share a session take turns. Inputs and outputs are copied, unless they are bound.</summary>
    public sealed unsafe class Session : IDisposable
    {
        private readonly object turn = new object();
        private readonly Native.SessionHandle handle;
        private readonly Model model;

        /// <summary>A memory limit of zero bytes means none.</summary>
        public Session(Model model, int threads = 1, long memoryLimit = 0) : this(model, threads, memoryLimit, 0) { }

        /// <summary>A run tries to stay within activationBytes, by running convolutional layers in strips. Zero means what was stored at pack time.</summary>
        public Session(Model model, int threads, long memoryLimit, long activationBytes)
        {
            if (model == null) throw new ArgumentNullException(nameof(model));
            if (model.IsDisposed) throw new ObjectDisposedException(nameof(Model));
            this.model = model;
            var options = new Native.SessionOptions
            {
                Size = (UIntPtr)sizeof(Native.SessionOptions),
                Threads = checked((uint)threads),
                MemoryLimit = Native.Limit(memoryLimit),
                ActivationBytes = Native.Limit(activationBytes),
            };
            bool isReferenced = false;
            model.Handle.DangerousAddRef(ref isReferenced);
            Native.Message message;
            Status status = Native.pith_session_create(model.Handle, &options, out handle, &message);
            if (status != Status.Ok) model.Handle.DangerousRelease();
            Native.Check(status, &message);
            handle.Keep(model.Handle);
        }

        /// <summary>What the last run's inputs, outputs and activations took. If that is over the budget, it is the least that they can.</summary>
        public long ActivationBytes
        {
            get { lock (turn) return (long)Native.pith_session_activation_bytes(handle).ToUInt64(); }
        }

        public void SetInput<T>(string name, T[] values, params long[] shape) where T : struct => SetInput(FindInput(name), values, shape);
        public void BindInput<T>(string name, T[] values, params long[] shape) where T : struct => BindInput(FindInput(name), values, shape);
        public void BindOutput<T>(string name, T[] values) where T : struct => BindOutput(model.FindOutput(name), values);
        public void RestoreInput(string name) => RestoreInput(FindInput(name));
        public Placement SetPicture(string name, byte[] pixels, int width, int height, PixelFormat format, int stride = 0) => SetPicture(FindInput(name), pixels, width, height, format, stride);
        public long[] GetOutputShape(string name) => GetOutputShape(model.FindOutput(name));
        public T[] GetOutput<T>(string name) where T : struct => GetOutput<T>(model.FindOutput(name));
        public T[] GetOutput<T>(string name, out long[] shape) where T : struct => GetOutput<T>(model.FindOutput(name), out shape);
        public void Tie(string output, string input) => Tie(model.FindOutput(output), FindInput(input));

        /// <summary>Sets a dense, row-major tensor, which keeps its value from run to run.</summary>
        public void SetInput<T>(int index, T[] values, params long[] shape) where T : struct
        {
            if (values == null || shape == null) throw new ArgumentNullException(values == null ? nameof(values) : nameof(shape));
            shape = (long[])shape.Clone(); // Another thread must not change it after the check.
            double count = 1;
            foreach (long size in shape) count *= size;
            if (count != values.Length) throw new ArgumentException($"The shape has {count} elements, but the array {values.Length}.");
            ElementType type = InputType<T>(index);
            GCHandle pin = GCHandle.Alloc(values, GCHandleType.Pinned);
            try
            {
                Native.Message message;
                lock (turn)
                {
                    Native.Check(Native.pith_session_set_input(handle, (UIntPtr)index, type, shape, (UIntPtr)shape.Length, pin.AddrOfPinnedObject(), &message), &message);
                    handle.KeepPin(index, default(GCHandle));
                }
            }
            finally
            {
                pin.Free();
            }
        }

        /// <summary>Has each run read the input from the start of this array, which stays pinned. It is not copied if it has 64 bytes to spare.</summary>
        public void BindInput<T>(int index, T[] values, params long[] shape) where T : struct
        {
            if (values == null || shape == null) throw new ArgumentNullException(values == null ? nameof(values) : nameof(shape));
            ElementType type = InputType<T>(index);
            Bind(index, values, type, (data, bytes, message) => Native.pith_session_bind_input(handle, (UIntPtr)index, type, shape, (UIntPtr)shape.Length, data, bytes, message));
        }

        /// <summary>Has each run leave the output at the start of this array, which stays pinned, or fail if it is too short. Null ends that.</summary>
        public void BindOutput<T>(int index, T[] values) where T : struct
        {
            ElementType type = model.Outputs[index].Type;
            RequireType<T>(type);
            Bind(~index, values, type, (data, bytes, message) => Native.pith_session_bind_output(handle, (UIntPtr)index, data, bytes, 0, message));
        }

        /// <summary>Gives an optional input its default value again.</summary>
        public void RestoreInput(int index)
        {
            Native.Message message;
            lock (turn) Native.Check(Native.pith_session_restore_input(handle, (UIntPtr)index, &message), &message);
        }

        /// <summary>Applies the settings stored at pack time. The stride is 0 for packed rows, and negative if the array starts with the bottom row.</summary>
        public Placement SetPicture(int index, byte[] pixels, int width, int height, PixelFormat format, int stride = 0)
        {
            if (pixels == null) throw new ArgumentNullException(nameof(pixels));
            long row = (long)width * (format == PixelFormat.Grey ? 1 : format == PixelFormat.Rgb || format == PixelFormat.Bgr ? 3 : 4);
            long step = stride == 0 ? row : Math.Abs((long)stride);
            if (width < 1 || height < 1 || row > pixels.Length || step * (height - 1) + row > pixels.Length)
                throw new ArgumentException($"The array does not hold {width} by {height} pixels.");
            fixed (byte* start = pixels)
            {
                var picture = new Native.Picture
                {
                    TopRow = stride < 0 ? start + step * (height - 1) : start,
                    Width = width,
                    Height = height,
                    RowStride = (IntPtr)stride,
                    Format = format,
                };
                Native.Message message;
                Placement placement;
                lock (turn) Native.Check(Native.pith_session_set_picture(handle, (UIntPtr)checked((uint)index), &picture, null, out placement, &message), &message);
                return placement;
            }
        }

        /// <summary>Throws OperationCanceledException if the token stops it. The session can be used after any failure.</summary>
        public void Run(CancellationToken cancellation = default(CancellationToken))
        {
            lock (turn)
            {
                Native.Message message;
                Status status;
                using (cancellation.Register(() => Native.pith_session_cancel(handle))) status = Native.pith_session_run(handle, &message);
                Native.pith_session_withdraw_cancel(handle);
                if (status == Status.Cancelled) throw new OperationCanceledException(cancellation);
                Native.Check(status, &message);
            }
        }

        /// <summary>The shape of an output, which is all that is needed of one that is bound.</summary>
        public long[] GetOutputShape(int index)
        {
            lock (turn)
            {
                Native.Tensor* tensor = Output(index);
                long[] shape = Native.Sizes(tensor->Shape, tensor->Rank);
                GC.KeepAlive(handle);
                return shape;
            }
        }

        public T[] GetOutput<T>(int index) where T : struct
        {
            long[] shape;
            return GetOutput<T>(index, out shape);
        }

        public T[] GetOutput<T>(int index, out long[] shape) where T : struct
        {
            RequireType<T>(model.Outputs[index].Type);
            lock (turn)
            {
                Native.Tensor* tensor = Output(index);
                shape = Native.Sizes(tensor->Shape, tensor->Rank);
                var values = new T[checked((int)tensor->Count.ToUInt64())];
                long bytes = values.Length * (long)Native.pith_type_size(tensor->Type);
                GCHandle pin = GCHandle.Alloc(values, GCHandleType.Pinned);
                Buffer.MemoryCopy(tensor->Data, (void*)pin.AddrOfPinnedObject(), bytes, bytes);
                pin.Free();
                GC.KeepAlive(handle);
                return values;
            }
        }

        /// <summary>From now on, each run starts with the input holding what the output held after the last.</summary>
        public void Tie(int output, int input)
        {
            Native.Message message;
            lock (turn) Native.Check(Native.pith_session_tie(handle, (UIntPtr)checked((uint)output), (UIntPtr)checked((uint)input), &message), &message);
        }

        /// <summary>Sets each tied input to zeros.</summary>
        public void Reset()
        {
            Native.Message message;
            lock (turn) Native.Check(Native.pith_session_reset(handle, &message), &message);
        }

        /// <summary>Cuts each tied cache back to its first tokens.</summary>
        public void Truncate(long length)
        {
            Native.Message message;
            lock (turn) Native.Check(Native.pith_session_truncate(handle, length, &message), &message);
        }

        /// <summary>Gives back the memory of activations and outputs.</summary>
        public void Trim()
        {
            Native.Message message;
            lock (turn) Native.Check(Native.pith_session_trim(handle, &message), &message);
        }

        public void Dispose()
        {
            lock (turn) handle.Dispose();
        }

        private int FindInput(string name)
        {
            Native.Message message;
            UIntPtr index;
            if (Native.pith_session_find_input(handle, Native.Encode(name), out index, &message) != Status.Ok) throw new ArgumentException(Native.Decode(message.Text));
            return (int)index.ToUInt32();
        }

        private Native.Tensor* Output(int index)
        {
            if (index < 0 || index >= model.Outputs.Count) throw new ArgumentOutOfRangeException(nameof(index));
            Native.Tensor* tensor = Native.pith_session_output(handle, (UIntPtr)index);
            if (tensor == null) throw new InvalidOperationException("There is no result until a run has succeeded.");
            return tensor;
        }

        private delegate Status Binder(IntPtr data, UIntPtr bytes, Native.Message* message);

        private void Bind(int key, Array values, ElementType type, Binder bind)
        {
            GCHandle pin = values != null ? GCHandle.Alloc(values, GCHandleType.Pinned) : default(GCHandle);
            try
            {
                ulong bytes = (ulong)(values != null ? values.LongLength : 0) * Native.pith_type_size(type).ToUInt64();
                Native.Message message;
                lock (turn)
                {
                    Native.Check(bind(values != null ? pin.AddrOfPinnedObject() : IntPtr.Zero, (UIntPtr)bytes, &message), &message);
                    handle.KeepPin(key, pin);
                    pin = default(GCHandle);
                }
            }
            finally
            {
                if (pin.IsAllocated) pin.Free();
            }
        }

        private ElementType InputType<T>(int index)
        {
            ElementType type = (index < model.Inputs.Count ? model.Inputs[index] : model.OptionalInputs[index - model.Inputs.Count]).Type;
            RequireType<T>(type);
            return type;
        }

        private static void RequireType<T>(ElementType type)
        {
            Type[] byNumber =
            {
                null, typeof(float), typeof(byte), typeof(sbyte), typeof(ushort), typeof(short), typeof(int), typeof(long), null,
                typeof(bool), typeof(ushort), typeof(double), typeof(uint), typeof(ulong), null, null, typeof(ushort),
            };
            if (byNumber[(int)type] != typeof(T)) throw new ArgumentException($"The tensor is {type}, not {typeof(T).Name}.");
        }
    }
}
