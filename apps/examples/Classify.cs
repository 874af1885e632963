// Names the digit that one vertical stroke shows. usage: Classify digits.pith
using System;
using System.Linq;
using Pith;

class Classify
{
    static int Main(string[] arguments)
    {
        try
        {
            using (var model = Model.Open(arguments[0]))
            using (var session = new Session(model))
            {
                session.SetPicture(0, new byte[] { 255, 255, 0, 255, 255 }, 5, 1, PixelFormat.Grey);
                session.Run();
                float[] scores = session.GetOutput<float>(0);
                Console.WriteLine(model.Labels[Array.IndexOf(scores, scores.Max())]);
                return 0;
            }
        }
        catch (PithException failure)
        {
            Console.Error.WriteLine(failure.Message);
            return 1;
        }
    }
}
