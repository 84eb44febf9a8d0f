using System.Runtime.InteropServices;

namespace Hybridizer.Nvrtc;

/// <summary>One of NVIDIA's packages on PyPI, with the SHA-256 of its file for each platform. A wheel is a zip file.</summary>
sealed record Wheel(string Package, string Version, string OnWindows, string OnLinux, string OnLinuxArm)
{
    /// <summary>What its file's name starts with.</summary>
    public string Prefix => $"{Package.Replace('-', '_')}-{Version}-";

    /// <summary>What that name ends with, and the checksum. Null if NVIDIA has no such file.</summary>
    public (string Suffix, string Sha256)? ForThisPlatform => RuntimeInformation.ProcessArchitecture switch
    {
        System.Runtime.InteropServices.Architecture.X64 when OperatingSystem.IsWindows() => ("win_amd64.whl", OnWindows),
        System.Runtime.InteropServices.Architecture.X64 when OperatingSystem.IsLinux() => ("x86_64.whl", OnLinux),
        System.Runtime.InteropServices.Architecture.Arm64 when OperatingSystem.IsLinux() => ("aarch64.whl", OnLinuxArm),
        _ => null,
    };
}

/// <summary>A pinned NVRTC: the library, and then CUDA's headers.</summary>
sealed record Release(Wheel[] Wheels)
{
    /// <summary>The first of its major version, so every driver that runs its cubins also loads its PTX.</summary>
    public static Release Cuda13 => new([
        new("nvidia-cuda-nvrtc", "13.0.88",
            "6bcd4e7f8e205cbe644f5a98f2f799bef9556fefc89dd786e79a16312ce49872",
            "ad9b6d2ead2435f11cbb6868809d2adeeee302e9bb94bcf0539c7a40d80e8575",
            "d27f20a0ca67a4bb34268a5e951033496c5b74870b868bacd046b1b8e0c3267b"),
        new("nvidia-cuda-runtime", "13.0.96",
            "f79298c8a098cec150a597c8eba58ecdab96e3bdc4b9bc4f9983635031740492",
            "7f82250d7782aa23b6cfe765ecc7db554bd3c2870c43f3d1821f1d18aebf0548",
            "ef9bcbe90493a2b9d810e43d249adb3d02e98dd30200d86607d8d02687c43f55"),
        new("nvidia-cuda-cccl", "13.0.85",
            "e160c6f031687b913fbe6e82e43f1788c3dd2a2a6378d3a8b15a31934b3ab285",
            "e0da7ad981f3a8aff08241b5bfc1af868742a63e2762f53a5171c492ef242649",
            "6f0203e29fed809ee2b7fe9b1344df66ecab990c37d6a2e0e189b26d6c97ed7c"),
        new("nvidia-cuda-crt", "13.0.88",
            "31e02c52916804ca15e31f272a96181d8fadaf40c4c82a77a6f78071a22eccf3",
            "2c8043c7c9e02492716426e9919fc78d2c5b3b2a7a768a88e952676b08aa55a4",
            "ee2ea2a97073e02ee62bb27841f437332be2c248e3eac013df07997ada39c003"),
    ]);

    /// <summary>For a driver or a GPU that is too old for that.</summary>
    public static Release Cuda12 => new([
        new("nvidia-cuda-nvrtc-cu12", "12.9.86",
            "72972ebdcf504d69462d3bcd67e7b81edd25d0fb85a2c46d3ea3517666636349",
            "210cf05005a447e29214e9ce50851e83fc5f4358df8b453155d5e1918094dcb4",
            "096d4de6bda726415dfaf3198d4f5c522b8e70139c97feef5cd2ca6d4cd9cead"),
        new("nvidia-cuda-runtime-cu12", "12.9.79",
            "8e018af8fa02363876860388bd10ccb89eb9ab8fb0aa749aaf58430a9f7c4891",
            "25bba2dfb01d48a9b59ca474a1ac43c6ebf7011f1b0b8cc44f54eb6ac48a96c3",
            "83469a846206f2a733db0c42e223589ab62fd2fabac4432d2f8802de4bded0a4"),
        new("nvidia-cuda-cccl-cu12", "12.9.27",
            "72106f95a9bb3be18472806b4f663ebf0f9248a86d14b4ae3305725b855d9d92",
            "37869e17ce2e1ecec6eddf1927cca0f8c34e64fd848d40453df559091e2d7117",
            "d7898b38aa68beaa234d48f0868273702342a196d6e2e9d0ef058dca2390ebea"),
    ]);

    public string Version => Wheels[0].Version;
}
