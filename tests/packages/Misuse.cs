// Each mistake must throw, and leave the wrapper usable. The model doubles a float32 [N,2].
using System;
using System.IO;
using System.Linq;
using System.Threading;
using Pith;

class Misuse
{
    static void Throws<T>(Action action) where T : Exception
    {
        try
        {
            action();
        }
        catch (T)
        {
            return;
        }
        throw new Exception($"Expected {typeof(T).Name}.");
    }

    static void Main(string[] arguments)
    {
        Throws<PithException>(() => Model.Open("no such file"));
        Throws<PithException>(() => Model.Open(new byte[3]));
        Throws<PithException>(() => Model.Read("no such file"));
        string copy = arguments[0] + ".copy";
        File.Copy(arguments[0], copy, true);
        using (var read = Model.Read(copy))
        {
            File.WriteAllBytes(copy, new byte[0]);
            new Session(read).Dispose();
        }
        string cache = arguments[0] + ".cache";
        File.WriteAllText(cache, "damaged");
        Model.Open(arguments[0], cache).Dispose();
        if (File.ReadAllText(cache) == "damaged") throw new Exception("The cache was not written again.");
        var model = Model.Open(File.ReadAllBytes(arguments[0]));
        var session = new Session(model);
        model.Dispose();
        GC.Collect();
        Throws<ObjectDisposedException>(() => new Session(model));
        Throws<PithException>(() => session.Run());
        Throws<InvalidOperationException>(() => session.GetOutput<float>(0));
        Throws<ArgumentException>(() => session.SetInput(0, new float[3], 2, 2));
        Throws<ArgumentException>(() => session.SetInput(0, new byte[4], 2, 2));
        Throws<ArgumentException>(() => session.SetInput(5, new float[4], 2, 2));
        Throws<PithException>(() => session.SetInput(0, new float[4], -2, -2));
        Throws<ArgumentException>(() => session.SetPicture(0, new byte[15], 2, 2, PixelFormat.Bgra));
        session.SetInput(model.FindInput("é"), new float[] { 1, 2, 3, 4 }, 2, 2);
        Throws<OperationCanceledException>(() => session.Run(new CancellationToken(true)));
        session.Run();
        Throws<ArgumentException>(() => session.GetOutput<double>(0));
        long[] shape;
        Console.WriteLine(string.Join(" ", session.GetOutput<float>(0, out shape).Select(x => (long)x).Concat(shape)));
        Throws<PithException>(() => session.Truncate(0));
        float[] given = new float[20], results = new float[4];
        Throws<PithException>(() => session.BindInput(0, given, 11, 2));
        session.BindInput(0, given, 3, 2);
        session.BindOutput(0, results);
        Throws<PithException>(() => session.Run());
        session.BindInput(0, given, 2, 2);
        given[3] = 21;
        GC.Collect();
        session.Run();
        if (results[3] != 42 || session.GetOutputShape(0)[0] != 2) throw new Exception("The bound arrays were not used.");
        session.BindOutput<float>(0, null);
        Throws<ArgumentException>(() => session.SetInput("e", new float[2], 1, 2));
        session.SetInput("é", new float[] { 4, 5 }, 1, 2);
        session.Run();
        if (session.GetOutput<float>(model.Outputs[0].Name)[1] != 10 || session.ActivationBytes < 16) throw new Exception("The names were not found.");
        session.Dispose();
        Throws<ObjectDisposedException>(() => session.Run());
    }
}
