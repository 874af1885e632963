using System;
using System.Collections.Generic;

[assembly: System.Reflection.AssemblyVersion("1.0.0.0")]

namespace Pith
{
    public enum Status { Ok, BadArgument, BadModel, Unsupported, BadInput, IoError, OutOfMemory, Cancelled, TimedOut }

    /// <summary>Float16 and Bfloat16 elements come and go as the bits in a ushort.</summary>
    public enum ElementType
    {
        Float32 = 1, Uint8 = 2, Int8 = 3, Uint16 = 4, Int16 = 5, Int32 = 6, Int64 = 7, Bool = 9, Float16 = 10,
        Float64 = 11, Uint32 = 12, Uint64 = 13, Bfloat16 = 16
    }

    /// <summary>The bytes of a pixel in memory order. A Windows bitmap of 32 bits is Bgra.</summary>
    public enum PixelFormat { Bgra, Rgba, Rgb, Bgr, Grey }

    public sealed class PithException : Exception
    {
        internal PithException(Status status, string message) : base(message) { Status = status; }

        public Status Status { get; }
    }

    /// <summary>An input or output, as the model declares it.</summary>
    public sealed class Port
    {
        internal Port(string name, ElementType type, long[] shape)
        {
            Name = name;
            Type = type;
            Shape = shape == null ? null : Array.AsReadOnly(shape);
        }

        public string Name { get; }
        public ElementType Type { get; }

        /// <summary>-1 for a free size, or null if the rank is free too.</summary>
        public IReadOnlyList<long> Shape { get; }
    }

    /// <summary>Maps a point of the input back onto the picture: picture x = Left + input x * XStep.</summary>
    public struct Placement
    {
        public float Left, Top, XStep, YStep;
        public int InputWidth, InputHeight;
    }
}
