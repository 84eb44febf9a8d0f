namespace Hybridizer.Nvrtc;

/// <summary>
/// A compute capability to build for. Its cubin runs on the GPUs from there to the end of its generation, with any
/// driver of NVRTC's major version. Its PTX runs on all later GPUs, but only with a driver as new as NVRTC.
/// </summary>
/// <param name="Suffix">An <c>a</c> or <c>f</c> allows instructions that later GPUs lack.</param>
sealed record Architecture(int Number, string Suffix = "")
{
    public const int Oldest = 75, OldestOfCuda12 = 70;

    public string Name => Number + Suffix;

    /// <summary>From the oldest up.</summary>
    public static Architecture[] Parse(string list, Machine machine)
    {
        var parsed = new List<Architecture>();
        foreach (string item in list.Split([';', ',', ' '], StringSplitOptions.RemoveEmptyEntries))
        {
            string name = item == "native" ? Native(machine) : item.Replace("sm_", "").Replace(".", "");
            string digits = name.TrimEnd('a', 'f');
            if (!int.TryParse(digits, out int number))
                throw new Failure(Outcome.Failed, $"'{item}' is not a compute capability, such as 80 or 90");
            if (number < OldestOfCuda12)
                throw new Failure(Outcome.Failed, $"compute capability {number / 10}.{number % 10} is too old: kernels" +
                    " need 7.5 or later, or 7.0 if they are built with CUDA 12");
            var architecture = new Architecture(number, name[digits.Length..]);
            if (!parsed.Contains(architecture)) parsed.Add(architecture);
        }
        if (parsed.Count == 0) throw new Failure(Outcome.Failed, "the list of architectures is empty");
        parsed.Sort((a, b) => a.Number - b.Number);
        return parsed.ToArray();
    }

    static string Native(Machine machine) => machine.Capability != 0
        ? machine.Capability.ToString()
        : throw new Failure(Outcome.Failed, "the architecture 'native' needs a GPU on this machine");

    /// <summary>
    /// Enough for every GPU from the oldest on, with every driver of NVRTC's major version. Each takes as long, so a quick
    /// build for a GPU at hand leaves all the others to the oldest one's PTX.
    /// </summary>
    public static Architecture[] Defaults(Compiler compiler, Machine machine, bool isQuick)
    {
        bool ptxAlwaysLoads = compiler.Version.Minor == 0, isForOwn = isQuick && machine.Capability != 0;
        var chosen = new List<Architecture>();
        foreach (int number in compiler.Architectures)
        {
            bool isOwn = number == machine.Capability && number >= OldestOfCuda12;
            bool opensGeneration = number > Oldest && number % 10 == 0;
            if (number == Oldest || isOwn || !isForOwn && opensGeneration && (number == 80 || !ptxAlwaysLoads))
                chosen.Add(new Architecture(number));
        }
        return chosen.ToArray();
    }

    /// <summary>Whether the generation after its own would otherwise have no code.</summary>
    public bool NeedsPtx(Architecture[] all) => Suffix == ""
        && !Array.Exists(all, next => next.Suffix == "" && next.Number > Number && next.Number <= Number / 10 * 10 + 10);
}
